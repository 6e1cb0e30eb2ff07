"""A chunk: joint targets that a policy proposes, each with the time at which it is due."""

from dataclasses import dataclass

import numpy as np

from aloha_act.control.settings import SAME_TIME_S


@dataclass(frozen=True, eq=False)
class Chunk:
    stamp: float  # the time of the joint state that the policy saw
    offsets: np.ndarray  # (K,) row k is due at stamp + offsets[k]
    actions: np.ndarray  # (K, J)

    @classmethod
    def at_rate(cls, stamp: float, actions: np.ndarray, rate_hz: float) -> "Chunk":
        """Evenly spaced rows, the first being the action that follows the observation."""
        return cls(stamp, np.arange(len(actions)) / rate_hz, actions.astype(np.float64))

    def at(self, now: float) -> np.ndarray | None:
        """The target for `now`, between two rows. None before the first; the last row after it."""
        age = now - self.stamp
        following = int(self.offsets.searchsorted(age + SAME_TIME_S))
        if following == 0:
            return None
        if following == len(self.offsets):
            return self.actions[-1]
        start, end = self.offsets[following - 1], self.offsets[following]
        before, after = self.actions[following - 1], self.actions[following]
        return before + (after - before) * max(0.0, (age - start) / (end - start))
