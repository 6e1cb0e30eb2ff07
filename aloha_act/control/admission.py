"""Whether a chunk may join the ensemble. A chunk is taken whole or refused whole."""

import numpy as np

from aloha_act.control.chunk import Chunk
from aloha_act.control.settings import SAME_TIME_S

MAX_ROWS = 2000


def malformed(chunk: Chunk, joints: int) -> str | None:
    """Why the chunk's content cannot be used, or None."""
    rows = len(chunk.offsets)
    if not 1 <= rows <= MAX_ROWS:
        return f"malformed: it has {rows} rows, not 1 to {MAX_ROWS}"
    if chunk.actions.shape != (rows, joints):
        return f"malformed: its shape is {chunk.actions.shape}, not {(rows, joints)}"
    if not all(np.isfinite(part).all() for part in (chunk.stamp, chunk.offsets, chunk.actions)):
        return "malformed: it holds a value that is not finite"
    if chunk.offsets[0] < 0 or (np.diff(chunk.offsets) <= 0).any():
        return "malformed: its rows' times do not increase from zero or later"
    return None


def untimely(
    chunk: Chunk, now: float, *, max_age_s: float, started: float, newest: float
) -> str | None:
    """Why the chunk's stamp rules it out, or None.

    `started` is when the policy was given authority, and `newest` the last admitted stamp.
    """
    age = now - chunk.stamp
    if age > max_age_s + SAME_TIME_S:
        return f"stale: its observation is {age:.3f} s old, over the limit of {max_age_s} s"
    if age < -SAME_TIME_S:
        return f"future: it is stamped {-age:.3f} s ahead; echo the stamp of follower/state"
    if chunk.stamp < started - SAME_TIME_S:
        return "stale: it was observed before the policy was started"
    if chunk.stamp <= newest + SAME_TIME_S:
        return "out of order: a chunk from the same or a later observation came first"
    return None
