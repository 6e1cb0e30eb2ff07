"""The robot file: arms, joint limits, cameras and control rate."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, field_validator, model_validator

from aloha_act.files import Settings, find_config, read_yaml, validate
from aloha_act.robot.joints import ARM_JOINTS, joint_names

# Camera and arm names become parts of ROS names.
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$")]


class Joint(Settings):
    """Limits in radians and radians per second. A gripper runs from 0 (closed) to 1."""

    min: float
    max: float
    max_speed: PositiveFloat

    @model_validator(mode="after")
    def _has_a_range(self) -> "Joint":
        if self.min >= self.max:
            raise ValueError(f"min ({self.min}) must be below max ({self.max})")
        return self


class Camera(Settings):
    height: int = Field(default=480, ge=16, le=4096)
    width: int = Field(default=640, ge=16, le=4096)


class Robot(Settings):
    driver: Literal["sim"]
    rate_hz: float = Field(ge=1, le=500)
    arms: tuple[Name, ...] = Field(min_length=1)
    joints: dict[str, Joint]  # of one arm; all arms are alike
    cameras: dict[Name, Camera]

    @field_validator("joints")
    @classmethod
    def _are_an_arms_joints(cls, joints: dict[str, Joint]) -> dict[str, Joint]:
        if set(joints) != set(ARM_JOINTS):
            raise ValueError(f"must be exactly {', '.join(ARM_JOINTS)} (got {', '.join(joints)})")
        return joints

    @property
    def period_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def joint_names(self) -> tuple[str, ...]:
        return joint_names(self.arms)

    def limit(self, which: Literal["min", "max", "max_speed"]) -> np.ndarray:
        """One limit for every joint of every arm, shape (J,)."""
        return np.tile([getattr(self.joints[name], which) for name in ARM_JOINTS], len(self.arms))


def load_robot(name: str | Path) -> Robot:
    path = find_config("robot", name)
    return validate(Robot, read_yaml(path), path)
