"""Who may move the arms."""

from enum import Enum


class Mode(str, Enum):
    HOLDING = "holding"
    TELEOP = "teleop"
    POLICY = "policy"
    FAULT = "fault"  # holds too, until a person resets it

    @property
    def moves(self) -> bool:
        return self in (Mode.TELEOP, Mode.POLICY)


class RefusedError(Exception):
    """A request that cannot be granted now. The text says why."""
