"""The task file: which cameras an episode records, how long it lasts and where it starts."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from aloha_act.errors import AlohaError, unknown
from aloha_act.files import Settings, find_config, read_yaml, validate
from aloha_act.robot.description import Name, Robot
from aloha_act.robot.joints import ARM_JOINTS

SceneName = Literal["transfer_cube", "insertion"]
DEFAULT_TASK = "transfer_cube"


class Task(Settings):
    name: str = Field(min_length=1)
    scene: SceneName  # what the simulator puts on the table
    cameras: tuple[Name, ...] = Field(min_length=1)
    duration_s: float = Field(ge=0.1, le=600)
    stages: tuple[str, str, str, str]  # names for the scene's stages; the last is success
    start_pose: tuple[float, ...] = Field(min_length=7, max_length=7)  # of each arm

    def ticks(self, robot: Robot) -> int:
        return round(self.duration_s * robot.rate_hz)


def load_task(name: str | Path, robot: Robot) -> Task:
    """Read a task, and check that `robot` can do it."""
    path = find_config("task", name)
    task = validate(Task, read_yaml(path), path)
    for camera in task.cameras:
        if camera not in robot.cameras:
            raise AlohaError(f"{path}: {unknown('camera', camera, robot.cameras)}")
    for joint, value in zip(ARM_JOINTS, task.start_pose, strict=True):
        limits = robot.joints[joint]
        if not limits.min <= value <= limits.max:
            raise AlohaError(
                f"{path}: start_pose puts the {joint} at {value}. "
                f"Keep it between {limits.min} and {limits.max}."
            )
    return task
