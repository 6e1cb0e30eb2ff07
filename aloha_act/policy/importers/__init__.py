"""Turning other tools' ACT checkpoints into ours."""

from aloha_act.policy.importers.convert import import_checkpoint

__all__ = ["import_checkpoint"]
