"""The simulated robot in one process: the nodes' control classes, called in the graph's order."""

import numpy as np

from aloha_act.control.gate import Gate
from aloha_act.control.guard import Guard
from aloha_act.control.modes import Mode
from aloha_act.control.settings import ControlSettings
from aloha_act.sim.world import World


class Rig:
    """One episode. A tick is `listen`, then `move`; the gate takes chunks at any time."""

    def __init__(self, world: World, settings: ControlSettings, seed: int, mode: Mode) -> None:
        world.reset(seed)
        self.world, self.ticks = world, 0
        self.gate = Gate(world.robot, settings)
        self._guard = Guard(world.robot, settings, world.positions)
        self.listen(leaders=world.positions)
        self.gate.start(mode, self.now)

    @property
    def now(self) -> float:
        return self.ticks * self.world.robot.period_s

    def listen(self, leaders: np.ndarray | None = None) -> None:
        """Pass this tick's inputs through the gate to the guard."""
        gate, now = self.gate, self.now
        self._send(gate.on_tick(now))
        gate.on_heartbeat(self._guard.tick(now), now)
        self._send(gate.on_followers(now))
        if leaders is not None:
            self._send(gate.on_leaders(leaders, now, now))

    def move(self) -> np.ndarray:
        """Advance the world by a tick, and return the action that was sent."""
        self.world.step(self._guard.sent)
        self.ticks += 1
        return self._guard.sent

    def _send(self, targets: np.ndarray | None) -> None:
        if targets is not None:
            self._guard.command(targets, str(self.gate.token), self.now, self.now)
