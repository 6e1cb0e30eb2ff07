"""Finding the weights file that a user means."""

from pathlib import Path

from aloha_act.errors import AlohaError
from aloha_act.policy.manifest import MANIFEST

# Where the weights sit, seen from each folder that a user might name.
USUAL_PLACES = (
    "policy_best.ckpt",
    "model.safetensors",
    "pretrained_model/model.safetensors",
    "last/pretrained_model/model.safetensors",
    "checkpoints/last/pretrained_model/model.safetensors",
)
OTHER_PLACES = ("*.ckpt", "*/pretrained_model", "checkpoints/*/pretrained_model")
WHAT_TO_GIVE = (
    "Give a folder with policy_best.ckpt and dataset_stats.pkl (the original ACT), "
    "or one with config.json and model.safetensors (LeRobot)."
)


def find_weights(source: Path) -> Path:
    """A .ckpt file of the original ACT, or a .safetensors file of LeRobot."""
    if not source.exists():
        raise AlohaError(f"{source} does not exist. {WHAT_TO_GIVE}")
    if ((source if source.is_dir() else source.parent) / MANIFEST).is_file():
        raise AlohaError(f"{source} has a {MANIFEST}, so it needs no import. Use it as it is.")
    if source.is_file() and source.suffix in (".ckpt", ".safetensors"):
        return source
    for place in USUAL_PLACES:
        if (source / place).is_file():
            return source / place
    others = sorted(path for pattern in OTHER_PLACES for path in source.glob(pattern))
    if others:
        raise AlohaError(
            f"{source} has no policy_best.ckpt and no `last` checkpoint. "
            f"Name the one to import, such as {others[-1]}."
        )
    raise AlohaError(f"Found no weights to import at {source}. {WHAT_TO_GIVE}")
