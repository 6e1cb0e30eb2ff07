"""Importing from LeRobot."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
from golden import observation, small_case, weight_shapes, write_checkpoint
from safetensors.torch import load_file, save

from aloha_act import AlohaError, load_policy
from aloha_act.policy.act import Normaliser
from aloha_act.policy.importers import import_checkpoint

CONFIG, WEIGHTS = "config.json", "model.safetensors"
PRE, POST = "policy_preprocessor.json", "policy_postprocessor.json"
PRE_STATE = "policy_preprocessor_step_3_normalizer_processor.safetensors"
STATE, HIGH, LOW = "observation.state", "observation.images.cam_high", "observation.images.cam_low"


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return write_checkpoint(small_case("lerobot_act"), tmp_path_factory.mktemp("lerobot") / "stock")


@pytest.fixture(scope="module")
def imported(stock):
    return import_checkpoint(stock, stock.with_name("imported"))


@pytest.fixture
def source(stock, tmp_path):
    """Hard links to the stock files: change one only through `replace`."""
    yield shutil.copytree(stock, tmp_path / "source", copy_function=os.link)
    shutil.rmtree(tmp_path)  # 45 MB of backbone each time


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def replace(path, content):
    path.unlink()
    path.write_bytes(content)


def edit(path, keys, value):
    """Set one value in a JSON file, or remove it if `value` is None."""
    whole = parent = json.loads(path.read_text())
    for key in keys[:-1]:
        parent = parent[key]
    if value is None:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    replace(path, json.dumps(whole).encode())


def normalised(scale, values):
    return Normaliser(torch.tensor(scale.mean), torch.tensor(scale.std))(values).numpy()


def assert_refused(source, out, message, **options):
    with pytest.raises(AlohaError, match=message):
        import_checkpoint(source, out, **options)
    assert not out.exists()


def test_cameras_come_from_the_checkpoint(imported, stock, out):
    assert (imported.cameras, imported.image_size) == (("cam_high", "cam_low"), (120, 160))
    assert import_checkpoint(stock, out, ["cam_low", "cam_high"], (120, 160)) == imported


def test_refuses_options_that_contradict_the_checkpoint(stock, out):
    assert_refused(stock, out, "cam_high,cam_low, not top", cameras=["top"])
    assert_refused(stock, out, "120x160, not 480x640", image_size=(480, 640))


def test_statistics_among_the_weights(imported, source, out):
    tensors = load_file(source / WEIGHTS)
    for key, value in load_file(source / PRE_STATE).items():
        feature, name = key.rsplit(".", 1)
        action = feature == "action"
        for module in (
            ["normalize_targets", "unnormalize_outputs"] if action else ["normalize_inputs"]
        ):
            tensors[f"{module}.buffer_{feature.replace('.', '_')}.{name}"] = value.clone()
    replace(source / WEIGHTS, save(tensors))
    for path in source.glob("policy_p*"):
        path.unlink()
    assert import_checkpoint(source, out).statistics == imported.statistics


def test_follows_state_file_and_reads_migrated_names(imported, source, out):
    migrated = {key.replace("_", "."): t for key, t in load_file(source / PRE_STATE).items()}
    (source / "migrated.safetensors").write_bytes(save(migrated))
    (source / PRE_STATE).unlink()
    edit(source / PRE, ["steps", 3, "state_file"], "migrated.safetensors")
    assert import_checkpoint(source, out).statistics == imported.statistics


@pytest.mark.parametrize("given", ["", "checkpoints", "checkpoints/002000"])
def test_finds_the_checkpoint_of_a_training_run(source, tmp_path, out, given):
    step = tmp_path / "run/checkpoints/002000"
    step.mkdir(parents=True)
    weights = source.rename(step / "pretrained_model") / WEIGHTS
    assert_refused(tmp_path / "run", out, "such as .*002000")
    step.with_name("last").symlink_to(step.name)
    assert import_checkpoint(tmp_path / "run" / given, out).origin["source"] == str(weights)


@pytest.mark.parametrize(
    ("mode", "names"),
    [("MIN_MAX", ("min", "max")), ("QUANTILES", ("q01", "q99")), ("QUANTILE10", ("q10", "q90"))],
)
def test_a_range_maps_onto_minus_one_to_one(source, out, mode, names):
    low = torch.linspace(-2, 1, 14)
    high = low + torch.arange(14) / 4  # the first joint never moved
    statistics = {f"{STATE}.{names[0]}": low, f"{STATE}.{names[1]}": high}
    replace(source / PRE_STATE, save(statistics))
    edit(source / PRE, ["steps", 3, "config", "norm_map"], {"STATE": mode, "VISUAL": "IDENTITY"})
    scales = import_checkpoint(source, out).statistics
    assert normalised(scales.state, low) == pytest.approx([-1] * 14, abs=1e-6)
    assert normalised(scales.state, high) == pytest.approx([-1] + [1] * 13, abs=1e-6)
    assert {(image.mean, image.std) for image in scales.images} == {((0, 0, 0), (1, 1, 1))}


def test_only_the_chosen_observations_are_normalised(imported, source, out):
    edit(source / PRE, ["steps", 3, "config", "normalize_observation_keys"], [HIGH, LOW])
    scales = import_checkpoint(source, out).statistics
    assert scales.state.std == (1,) * 14
    assert scales.images == imported.statistics.images


def test_pre_norm_gelu_two_decoder_layers_and_no_vae(tmp_path, out):
    case = small_case("lerobot_act")
    case["json_files"][CONFIG].update(
        pre_norm=True, feedforward_activation="gelu", n_decoder_layers=2, use_vae=False, n_heads=2
    )
    shapes = weight_shapes(case)
    for key, shape in list(shapes.items()):
        if "vae_encoder" in key:
            del shapes[key]
        else:
            shapes[key.replace("decoder.layers.0", "decoder.layers.1")] = shape
            shapes[key.replace("decoder.norm", "encoder.norm")] = shape
    network = import_checkpoint(write_checkpoint(case, tmp_path / "source"), out).network
    assert (network.pre_norm, network.activation, network.heads) == (True, "gelu", 2)
    assert (network.decoder_layers, network.cvae_layers) == (2, 0)
    assert np.isfinite(load_policy(out).predict(*observation(case))).all()


@pytest.mark.parametrize(
    ("name", "keys", "value", "message"),
    [
        (CONFIG, ["type"], "diffusion", "type to 'diffusion'"),
        (CONFIG, ["type"], None, "no policy `type`"),
        (CONFIG, ["vision_backbone"], "resnet50", "resnet50"),
        (CONFIG, ["replace_final_stride_with_dilation"], True, "dilation"),
        (CONFIG, ["n_obs_steps"], 2, "n_obs_steps to 2"),
        (CONFIG, ["feedforward_activation"], "glu", "'glu'"),
        (CONFIG, ["n_decoder_layers"], 2, "decoder.layers.1.* is missing"),
        (CONFIG, ["dim_model"], "wide", "wide"),
        (CONFIG, ["input_features"], None, "input_features"),
        (CONFIG, ["input_features", "cube"], {"type": "ENV", "shape": [7]}, "environment"),
        (CONFIG, ["input_features", STATE], None, "without observation.state"),
        (CONFIG, ["input_features"], {STATE: {"type": "STATE", "shape": [14]}}, "without cameras"),
        (CONFIG, ["input_features", LOW, "shape"], [3, 60, 80], "different sizes"),
        (CONFIG, ["input_features", LOW, "shape"], [1, 120, 160], r"not \(3, height"),
        (CONFIG, ["output_features", "action", "shape"], [16], "14 joint positions into 16"),
        (PRE, ["steps", 1, "registry_name"], "image_crop_resize_processor", "image_crop"),
        (PRE, ["steps", 3, "config", "norm_map", "STATE"], "LOG", "by LOG"),
        (PRE, ["steps", 3, "config", "norm_map", "STATE"], "MIN_MAX", "no observation.state.min"),
        (POST, ["steps", 0, "state_file"], None, "no action.mean"),
        (POST, ["steps"], [], "unnormalizer_processor"),
    ],
)
def test_refuses_what_it_cannot_represent(source, out, name, keys, value, message):
    edit(source / name, keys, value)
    assert_refused(source, out, message)


@pytest.mark.parametrize("name", [CONFIG, WEIGHTS, PRE, POST, PRE_STATE])
def test_refuses_damaged_files(source, out, name):
    whole = (source / name).read_bytes()
    for content in (whole[: len(whole) // 2], b"\xff\xfe\x00", b"[]", b""):
        replace(source / name, content)
        assert_refused(source, out, name)
    (source / name).unlink()
    assert_refused(source, out, name)
