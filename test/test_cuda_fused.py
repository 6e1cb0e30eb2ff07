"""The fused layers compute what the plain ones do. These run on the CPU."""

from copy import deepcopy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from cuda_support import each_backbone, random_batch, seeded_network, small_manifest

from aloha_act.policy.fused import fuse
from aloha_act.training import precision


@pytest.fixture(autouse=True)
def cudnn_on_the_cpu(monkeypatch):
    def add_relu(x, weight, residual, alpha, bias, *geometry):
        assert x.dtype == weight.dtype == residual.dtype == bias.dtype  # Autocast does not help it.
        assert x.is_contiguous(memory_format=torch.channels_last)
        return F.relu(F.conv2d(x, weight, bias, *geometry) + alpha * residual)

    def relu(x, weight, *rest):
        return add_relu(x, weight, x.new_zeros(()), 0, *rest)

    monkeypatch.setattr(torch, "cudnn_convolution_add_relu", add_relu)
    monkeypatch.setattr(torch, "cudnn_convolution_relu", relu)
    monkeypatch.setattr(precision, "half_precision", partial(torch.autocast, "cpu"))


def plain_and_fused(manifest, **options):
    plain = seeded_network(manifest).double()
    fused = deepcopy(plain)
    fuse(fused, torch.float64, **options)
    return plain, fused


@pytest.mark.parametrize("size", [(48, 64), (33, 47)])
@pytest.mark.parametrize("frozen", [False, True])
def test_the_actions_are_the_same(size, frozen):
    plain, fused = plain_and_fused(small_manifest("resnet18", size), frozen=frozen)
    for seed in range(2):
        qpos, images, *_ = random_batch(seed, 2, size)
        torch.testing.assert_close(fused(qpos, images), plain(qpos, images))


@each_backbone
def test_the_gradients_are_the_same(backbone):
    manifest = small_manifest(backbone, dropout=0, pre_norm=backbone == "keypoints", cvae_layers=0)
    gradients = []
    for network in plain_and_fused(manifest):
        network.train().losses(*random_batch(0, 2))[0].backward()
        gradients.append({name: value.grad for name, value in network.named_parameters()})
    torch.testing.assert_close(*gradients)


def test_padded_actions_stay_hidden_from_the_style_encoder():
    plain, fused = plain_and_fused(small_manifest("keypoints"))
    qpos, _, actions, padding = random_batch(0)
    assert padding.any()
    inputs = (qpos.double(), actions.double(), padding)
    torch.testing.assert_close(fused.style(*inputs), plain.style(*inputs))


def test_attention_drops_out_in_training_only():
    _, fused = plain_and_fused(small_manifest("keypoints", dropout=0.5))
    attention, inputs = fused.encoder.layers[0].self_attention, torch.randn(3, 2, 5, 32).double()
    assert torch.equal(attention.eval()(*inputs)[0], attention(*inputs)[0])
    assert not torch.equal(attention.train()(*inputs)[0], attention(*inputs)[0])


@each_backbone
def test_the_weights_keep_their_names_and_order(backbone):
    plain, fused = plain_and_fused(small_manifest(backbone))
    assert list(fused.state_dict()) == list(plain.state_dict())
    torch.testing.assert_close(fused.state_dict(), plain.state_dict(), rtol=0, atol=0)


def no_kernel(y):
    raise RuntimeError("unable to find an engine")


@pytest.mark.parametrize(
    ("damage", "warning"),
    [
        (lambda y: y, ""),
        (lambda y: y.flip(1), "gradients differ"),
        (lambda y: y * torch.nan, "gradients differ"),
        (no_kernel, "unable to find an engine"),
    ],
    ids=["sound", "wrong", "nan", "missing"],
)
def test_training_is_mixed_only_with_sound_kernels(monkeypatch, caplog, damage, warning):
    kernel = torch.cudnn_convolution_relu
    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *given: damage(kernel(*given)))
    network = seeded_network(small_manifest("resnet18"))
    assert precision.mixed_precision_agrees(network, random_batch(0, 1)) == (not warning)
    assert warning in caplog.text
