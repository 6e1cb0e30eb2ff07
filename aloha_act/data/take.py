"""An episode while it is being recorded: separate streams, joined into rows."""

from collections.abc import Sequence

import numpy as np

from aloha_act.control.settings import SAME_TIME_S
from aloha_act.data import images
from aloha_act.data.info import EpisodeInfo
from aloha_act.data.writer import Recording


class Take:
    """Each joint state makes a row, with each camera's newest frame, as a policy would see it."""

    def __init__(self, cameras: Sequence[str]) -> None:
        self._frames: dict[str, list[bytes]] = {camera: [] for camera in cameras}
        self._states: list[tuple[float, np.ndarray, np.ndarray]] = []
        self._sent: list[tuple[float, np.ndarray]] = []

    def add_state(
        self, stamp: float, qpos: np.ndarray, qvel: np.ndarray, jpegs: dict[str, bytes]
    ) -> None:
        """`jpegs` are in true colour. If one is unreadable, raises ValueError and adds nothing."""
        row = {
            camera: images.encode(images.decode(jpegs[camera]), swapped=True)
            for camera in self._frames
        }
        for camera, frame in row.items():
            self._frames[camera].append(frame)
        self._states.append((stamp, qpos, qvel))

    def add_sent(self, stamp: float, action: np.ndarray) -> None:
        """The targets that the servos had at `stamp`, before that tick's state was answered."""
        self._sent.append((stamp, action))

    def finish(self, info: EpisodeInfo, *, sim: bool) -> Recording | None:
        """The rows whose action is known, or None if there are none."""
        if not self._states or not self._sent:
            return None
        stamps, qpos, qvel = map(np.array, zip(*self._states, strict=True))
        sent_at, sent = map(np.array, zip(*self._sent, strict=True))
        # The action that answered an observation is the one in force at the following tick.
        answers = np.searchsorted(sent_at, stamps + SAME_TIME_S)
        if not (rows := int((answers < len(sent)).sum())):
            return None
        frames = {camera: stored[:rows] for camera, stored in self._frames.items()}
        return Recording(
            info, sim, stamps[:rows], qpos[:rows], qvel[:rows], sent[answers[:rows]], frames
        )
