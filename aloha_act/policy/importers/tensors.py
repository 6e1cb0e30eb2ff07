"""Moving another tool's tensors into our network. Each must have its place, and fill it."""

from collections.abc import Mapping

import torch
from torch import Tensor

from aloha_act.errors import AlohaError
from aloha_act.policy.act import Act
from aloha_act.policy.importers.foreign import Foreign, unsupported
from aloha_act.policy.manifest import Manifest
from aloha_act.policy.weights import build_network

# Both tools keep DETR's names inside a transformer layer. Ours -> theirs.
LAYER_PARTS = {
    ".self_attention.": ".self_attn.",
    ".cross_attention.": ".multihead_attn.",
    ".expand.": ".linear1.",
    ".contract.": ".linear2.",
    ".norms.0.": ".norm1.",
    ".norms.1.": ".norm2.",
    ".norms.2.": ".norm3.",
}


def fill_network(manifest: Manifest, foreign: Foreign) -> Act:
    """A network to save, not to run: only the tensors of its state dict are real."""
    with torch.device("meta"):
        network = build_network(manifest)
    places = network.state_dict()
    theirs = {name: _their_name(name, foreign.modules) for name in places}
    tensors = {name: _take(foreign, theirs[name], place) for name, place in places.items()}
    if spare := sorted(foreign.tensors.keys() - theirs.values()):
        raise unsupported(foreign.path, f"has more than ACT on a ResNet-18, such as {spare[0]}")
    network.load_state_dict(tensors, assign=True)
    return network


def _their_name(name: str, modules: Mapping[str, str]) -> str:
    module = next(module for module in modules if f"{name}.".startswith(f"{module}."))
    name = modules[module] + name.removeprefix(module)
    for ours, theirs in LAYER_PARTS.items():
        name = name.replace(ours, theirs)
    return f"model.{name}"


def _take(foreign: Foreign, name: str, place: Tensor) -> Tensor:
    tensor = foreign.tensors.get(name)
    if tensor is None or tensor.shape != place.shape:
        found = "is missing" if tensor is None else f"has shape {tuple(tensor.shape)}"
        raise AlohaError(
            f"{foreign.path}: {name} {found}, but ACT on a ResNet-18 needs it with shape "
            f"{tuple(place.shape)}. Check that the folder's files come from one training run. "
            "A modified network cannot be imported."
        )
    tensor = tensor.detach().to(torch.float32, copy=True)  # safetensors refuses shared memory
    if not tensor.isfinite().all():
        raise AlohaError(f"{foreign.path}: {name} is not finite. Import an earlier checkpoint.")
    return tensor
