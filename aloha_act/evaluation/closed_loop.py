"""How often a policy succeeds in simulation."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

from aloha_act.control.chunk import Chunk
from aloha_act.control.modes import Mode
from aloha_act.control.schedule import PolicySchedule
from aloha_act.data import images
from aloha_act.evaluation.experiment import Experiment
from aloha_act.evaluation.parallel import map_seeds
from aloha_act.evaluation.rig import Rig
from aloha_act.progress import progress
from aloha_act.sim.renderer import Renderer
from aloha_act.sim.stages import SUCCESS
from aloha_act.sim.world import World


@dataclass(frozen=True)
class Trial:
    seed: int
    stage: int  # the highest that held on any tick
    ticks: int
    fault: str | None


def evaluate(
    experiment: Experiment, seeds: Sequence[int], workers: int | None = None
) -> dict[str, Any]:
    """One episode per seed, as a report that is ready for JSON."""
    trials: list[Trial] = []
    with (
        progress("Evaluating", len(seeds)) as advance,
        closing(map_seeds(partial(Runner, experiment), seeds, workers)) as results,
    ):
        successes = 0
        for trial in results:
            trials.append(trial)
            successes += trial.stage == SUCCESS
            advance(f"{successes} succeeded")
    return {
        "task": experiment.task.name,
        "checkpoint": str(experiment.checkpoint.weights),
        "episodes": len(trials),
        "successes": successes,
        "interval_95": wilson_interval(successes, len(trials)),
        "stages": {
            name: sum(trial.stage >= stage for trial in trials)
            for stage, name in enumerate(experiment.task.stages, 1)
        },
        "trials": [vars(trial) for trial in trials],
    }


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95 % confidence interval of a success rate, sound even near 0 and 1."""
    z2 = NormalDist().inv_cdf(0.975) ** 2
    spread = math.sqrt(z2 * successes * (trials - successes) / trials + z2**2 / 4)
    low, high = ((successes + z2 / 2 + side * spread) / (trials + z2) for side in (-1, 1))
    return round(max(0.0, low), 4), round(min(1.0, high), 4)


class Runner:
    """Plays episodes as the ROS graph does, JPEG included, but stops at success like gym-aloha."""

    def __init__(self, experiment: Experiment) -> None:
        robot, scene = experiment.robot, experiment.task.scene
        self._experiment, self._world = experiment, World(robot, experiment.task)
        self._renderers = {
            name: Renderer(robot, scene, camera)
            for name, camera in experiment.binding.cameras.items()
        }
        from aloha_act.policy.runtime import Policy  # Only the workers need torch.

        self._policy = Policy(experiment.checkpoint)

    def __call__(self, seed: int) -> Trial:
        world, settings = self._world, self._experiment.settings
        rig = Rig(world, settings, seed, Mode.POLICY)
        schedule: PolicySchedule[Chunk] = PolicySchedule(settings)
        self._policy.reset()
        length = world.task.ticks(world.robot)
        while rig.ticks < length and world.score.best < SUCCESS and not rig.gate.fault:
            for chunk in schedule.arrivals(rig.now):
                rig.gate.on_chunk(chunk, rig.now)
            rig.listen()
            if schedule.is_due(rig.now):
                schedule.predicted(rig.now)
                schedule.delay(rig.now, self._predict(rig.now))
            rig.move()
        return Trial(seed, world.score.best, rig.ticks, rig.gate.fault)

    def _predict(self, now: float) -> Chunk:
        manifest, binding = self._policy.manifest, self._experiment.binding
        seen = {
            name: images.decode(
                images.encode(view.render(self._world.snapshot)), manifest.image_size
            )
            for name, view in self._renderers.items()
        }
        actions = self._policy.predict(binding.to_policy(self._world.positions), seen)
        return Chunk.at_rate(now, binding.to_robot(actions), manifest.rate_hz)
