"""Networks to and from safetensors files."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from aloha_act.errors import AlohaError
from aloha_act.files import replacing
from aloha_act.policy.act import Act
from aloha_act.policy.manifest import Checkpoint, Manifest


def build_network(manifest: Manifest) -> Act:
    return Act(manifest.network, manifest.statistics, manifest.image_size)


def save_weights(network: Act, path: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors))


def load_network(checkpoint: Checkpoint) -> Act:
    """The checkpoint's network in float32, on the CPU, in eval mode."""
    with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's random numbers
        network = build_network(checkpoint.manifest)
    try:
        tensors = load_file(checkpoint.weights)
        network.load_state_dict(tensors)
    except (SafetensorError, RuntimeError) as error:
        raise AlohaError(
            f"{checkpoint.weights} is damaged or does not fit its manifest "
            f"({' '.join(str(error).split()):.300}). Copy the whole checkpoint folder again."
        ) from error
    for name, value in tensors.items():
        if not value.isfinite().all():
            raise AlohaError(f"{checkpoint.weights}: {name} is not finite. Train it again.")
    return network.eval()
