"""What the user asked a graph to do. Every node is given the same plan."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from aloha_act.control.settings import ControlSettings, load_settings
from aloha_act.evaluation.experiment import Experiment, load_experiment
from aloha_act.files import Settings
from aloha_act.robot.description import Robot, load_robot
from aloha_act.robot.task import DEFAULT_TASK, Task, load_task


class Plan(Settings):
    graph: Literal["teleop", "rollout", "serve"]
    robot_name: str = Field(default="sim", alias="robot")
    task_name: str | None = Field(default=None, alias="task")
    checkpoint: str | None = None
    cameras: str = ""  # such as "cam_high=top": the checkpoint's name, then the robot's
    external_policy: bool = False
    out: Path | None = None
    episodes: PositiveInt | None = None  # default: until Ctrl-C
    seed: NonNegativeInt | None = None  # of the first scene
    namespace: str = Field(default="", pattern=r"^(/[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*)*$")
    params_file: Path | None = None
    log_level: Literal["debug", "info", "warn", "error", "fatal"] = "info"
    discovery: Literal["localhost", "subnet"] = "localhost"
    report: Path | None = None  # where the simulator lists its episodes for the command
    starter_pid: int | None = None  # The nodes end with this process. It also names the graph.

    @field_validator("namespace", mode="before")
    @classmethod
    def _make_absolute(cls, namespace: str) -> str:
        return f"/{namespace.strip('/')}".rstrip("/")

    @field_validator("out", "params_file")
    @classmethod
    def _expand_home(cls, path: Path | None) -> Path | None:
        str(path).encode()  # A plan travels as JSON, so refuse a name that is not valid text.
        return path and path.expanduser()  # No shell expands the ~ in `out:=~/data`.

    @property
    def runs_policy(self) -> bool:
        return self.graph != "teleop" and not self.external_policy

    @cached_property
    def robot(self) -> Robot:
        return load_robot(self.robot_name)

    @cached_property
    def experiment(self) -> Experiment:
        return load_experiment(
            self.robot, self.task_name, self.checkpoint, self.cameras, self.params_file
        )

    @cached_property
    def task(self) -> Task:
        if self.runs_policy:
            return self.experiment.task
        return load_task(self.task_name or DEFAULT_TASK, self.robot)

    @cached_property
    def settings(self) -> ControlSettings:
        return load_settings(self.params_file, self.robot)

    @property
    def used_cameras(self) -> set[str]:
        """Those that a node of the graph subscribes to."""
        seen = self.experiment.binding.cameras.values() if self.runs_policy else ()
        return {*seen, *(self.task.cameras if self.out else ())}

    @property
    def nodes(self) -> list[str]:
        """The graph. A node's name starts with the name of its module."""
        sources = ["teleop"] if self.graph == "teleop" else ["policy"] * self.runs_policy
        cameras = [f"camera_{name}" for name in self.robot.cameras]
        return ["simulator", *cameras, *sources, "recorder", "aggregator", "controller"]

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)
