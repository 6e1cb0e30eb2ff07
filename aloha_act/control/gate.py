"""The aggregator's logic: which source has authority, and what it may send to the controller.

Each `on_...` method takes one input. Those that return joint targets, shape (J,), mean them to be
sent at once, with `token`.
"""

import numpy as np

from aloha_act.control.admission import malformed, untimely
from aloha_act.control.chunk import Chunk
from aloha_act.control.ensemble import Ensemble
from aloha_act.control.guard import Heartbeat
from aloha_act.control.limits import Limiter
from aloha_act.control.modes import Mode, RefusedError
from aloha_act.control.settings import SAME_TIME_S, ControlSettings
from aloha_act.robot.description import Robot


class Gate:
    def __init__(self, robot: Robot, settings: ControlSettings) -> None:
        self.mode = Mode.HOLDING
        self.fault: str | None = None
        self.token: str | None = None
        self.proposed: np.ndarray | None = None  # the latest targets, before the limits
        self._robot, self._settings = robot, settings
        self._ensemble = Ensemble(settings, robot.period_s)
        self._limiter: Limiter | None = None  # until the controller is heard
        self._leaders = np.zeros(len(robot.joint_names))
        self._heard_at = dict.fromkeys(("the controller", "the followers", "the leaders"), -np.inf)
        self._started = self._newest_chunk = self._proposed_at = self._sent_at = -np.inf

    # Requests

    def start(self, mode: Mode, now: float, *, await_first_chunk: bool = False) -> None:
        """Give authority to the leaders or the policy. Raises RefusedError.

        With `await_first_chunk`, the policy's timeout runs only once a chunk has been offered.
        """
        if self.fault:
            raise RefusedError(f"there is a fault ({self.fault}); call `reset` first")
        if mode is self.mode:
            return
        if silent := self._silent_input(mode, now):
            raise RefusedError(f"there is nothing recent from {silent}")
        if mode is Mode.TELEOP:
            self._require_leaders_near()
        self._enter(mode)
        self._started, self._proposed_at = now, np.inf if await_first_chunk else now

    def hold(self) -> None:
        if self.mode.moves:
            self._enter(Mode.HOLDING)

    # Inputs

    def on_heartbeat(self, heartbeat: Heartbeat, now: float) -> None:
        self._heard_at["the controller"] = now
        if heartbeat.token != self.token:
            # A new token means that a person reset the controller, or that it was restarted.
            self.token, self._limiter = heartbeat.token, Limiter(self._robot, heartbeat.sent)
            if self.mode.moves:
                self._trip("the controller restarted")
            elif not heartbeat.stopped:
                self.fault = None
                self._enter(Mode.HOLDING)
        if heartbeat.stopped:
            self._trip(f"the controller stopped: {heartbeat.stopped}")

    def on_followers(self, now: float) -> np.ndarray | None:
        """The followers' readings pace a policy: each one is answered with that tick's targets."""
        self._heard_at["the followers"] = now
        if self.mode is not Mode.POLICY or (proposed := self._ensemble.propose(now)) is None:
            return None
        self._proposed_at = now
        return self._send(proposed, now)

    def on_leaders(self, positions: np.ndarray, stamp: float, now: float) -> np.ndarray | None:
        fresh = abs(now - stamp) <= self._settings.input_timeout_s
        if not fresh or positions.shape != self._leaders.shape or not np.isfinite(positions).all():
            return None  # counts as silence
        self._heard_at["the leaders"], self._leaders = now, positions
        return self._send(positions, now) if self.mode is Mode.TELEOP else None

    def on_chunk(self, chunk: Chunk, now: float) -> str | None:
        """Admit a chunk, or return why not."""
        if self.mode is not Mode.POLICY:
            return f"no authority: the mode is {self.mode.value}"
        self._proposed_at = min(self._proposed_at, now)
        reason = malformed(chunk, len(self._leaders)) or untimely(
            chunk,
            now,
            max_age_s=self._settings.max_chunk_age_s,
            started=self._started,
            newest=self._newest_chunk,
        )
        if reason is None:
            self._newest_chunk = chunk.stamp
            self._ensemble.add(chunk)
        return reason

    def on_tick(self, now: float) -> np.ndarray | None:
        """Run the watchdogs. While nothing moves the arms, repeat the targets to stay heard."""
        if self.mode.moves and (silent := self._silent_input(self.mode, now)):
            self._trip(f"{silent} went silent")
        timeout_s = self._settings.policy_timeout_s
        if self.mode is Mode.POLICY and now - self._proposed_at > timeout_s + SAME_TIME_S:
            self._trip(f"the policy gave no usable action for {timeout_s} s")
        flowing = self.mode.moves and now - self._sent_at < 1.5 * self._robot.period_s
        return None if flowing or not self._limiter else self._send(self._limiter.target, now)

    def _send(self, proposed: np.ndarray, now: float) -> np.ndarray:
        assert self._limiter is not None
        self.proposed, self._sent_at = proposed, now
        return self._limiter.move(proposed, now)

    def _enter(self, mode: Mode) -> None:
        self.mode, self._newest_chunk = mode, -np.inf
        self._ensemble.clear()

    def _trip(self, reason: str) -> None:
        self.fault = self.fault or reason
        self._enter(Mode.FAULT)

    def _silent_input(self, mode: Mode, now: float) -> str | None:
        timeout_s = self._settings.input_timeout_s + SAME_TIME_S
        for name, heard_at in self._heard_at.items():
            # A time in the future means that the clock jumped back.
            if abs(now - heard_at) > timeout_s and (name != "the leaders" or mode is Mode.TELEOP):
                return name
        return None

    def _require_leaders_near(self) -> None:
        assert self._limiter is not None
        gaps = np.abs(self._leaders - self._limiter.target)
        for name, gap in zip(self._robot.joint_names, gaps, strict=True):
            if gap > self._settings.max_leader_gap_rad and not name.endswith("gripper"):
                raise RefusedError(
                    f"the leader's {name} is {gap:.2f} rad from the follower's; "
                    f"bring it within {self._settings.max_leader_gap_rad} rad"
                )
