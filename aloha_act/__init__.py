"""Teleoperate ALOHA, record demonstrations, train ACT and roll it out on ROS 2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aloha_act.errors import AlohaError

if TYPE_CHECKING:
    from aloha_act.data.episode import load_episode
    from aloha_act.policy.runtime import load_policy

__all__ = ["AlohaError", "load_episode", "load_policy"]
__version__ = "0.1.0"

# Loaded on first use, so that control processes never pay for torch.
_HOMES = {"load_episode": "aloha_act.data.episode", "load_policy": "aloha_act.policy.runtime"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
