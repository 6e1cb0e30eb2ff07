"""Temporal ensembling: the weighted mean of what all live chunks propose for one moment."""

import numpy as np

from aloha_act.control.chunk import Chunk
from aloha_act.control.settings import SAME_TIME_S, ControlSettings

# A one-row chunk always arrives after its row was due, so it stays valid for a short while.
ONE_ROW_WINDOW_S = 0.12


class Ensemble:
    """A chunk weighs exp(m · its age in ticks).

    With one chunk per tick that is the paper's exp(-m · i), where i = 0 is the oldest. Unlike a
    rank, an age means the same at any policy rate.
    """

    def __init__(self, settings: ControlSettings, period_s: float) -> None:
        self._growth_per_s = settings.ensemble_coefficient / period_s
        self._max_age_s = settings.max_action_age_s
        self._chunks: list[Chunk] = []

    def add(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)

    def clear(self) -> None:
        self._chunks.clear()

    def propose(self, now: float) -> np.ndarray | None:
        """Joint targets (J,), or None if no chunk has a row for `now`."""
        self._chunks = [chunk for chunk in self._chunks if now <= self._expiry(chunk)]
        due = [(now - c.stamp, row) for c in self._chunks if (row := c.at(now)) is not None]
        if not due:
            return None
        exponents = self._growth_per_s * np.array([age for age, _ in due])
        weights = np.exp(exponents - exponents.max())
        return (weights / weights.sum()) @ np.array([row for _, row in due])

    def _expiry(self, chunk: Chunk) -> float:
        span = chunk.offsets[-1] + (ONE_ROW_WINDOW_S if len(chunk.offsets) == 1 else 0)
        return chunk.stamp + min(span, self._max_age_s) + SAME_TIME_S
