"""Training samples: an observation, and the chunk of actions that followed it."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aloha_act.data.episode import Episode
from aloha_act.data.images import Size

CACHE_BYTES = 2 << 30  # Images that fit in this are decoded once; others on every use.
STILL_RAD = 0.01
BATCHES_AHEAD = 4


class Batch(NamedTuple):
    qpos: Tensor  # (B, J)
    images: Tensor  # (B, C, H, W, 3) uint8
    actions: Tensor  # (B, K, J)
    padding: Tensor  # (B, K), true past the end of the episode

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Samples:
    """All rows of some episodes, numbered one after another."""

    def __init__(
        self, episodes: Sequence[Episode], cameras: Sequence[str], size: Size, chunk_size: int
    ) -> None:
        self._episodes, self._cameras, self._size = episodes, cameras, size
        self._chunk = np.arange(chunk_size)
        self._qpos = np.concatenate([episode.qpos for episode in episodes])
        self._actions = np.concatenate([episode.action for episode in episodes])
        self._starts = np.cumsum([0, *map(len, episodes)])
        # The rows worth drawing. A chunk of nothing but waiting would teach the policy to freeze.
        self.rows = np.concatenate(
            [
                start + np.arange(max(0, _first_move(episode) - chunk_size + 1), len(episode))
                for start, episode in zip(self._starts[:-1], episodes, strict=True)
            ]
        )
        self._cache: np.ndarray | None = None

    def cache_images(self) -> None:
        """Decode every image now, if they fit in memory."""
        shape = (len(self._qpos), len(self._cameras), *self._size, 3)
        if np.prod(shape) > CACHE_BYTES:
            return
        cache = np.empty(shape, np.uint8)

        def fill(start: int, episode: Episode) -> None:
            for column, camera in enumerate(self._cameras):
                for row, image in enumerate(episode.frames(camera, size=self._size), start):
                    cache[row, column] = image

        with ThreadPoolExecutor(_cores()) as pool:
            list(pool.map(fill, self._starts, self._episodes))
        self._cache = cache

    def batch(self, rows: np.ndarray) -> Batch:
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        future, last = rows[:, None] + self._chunk, self._starts[owners + 1, None] - 1
        images = self._read_images(rows, owners) if self._cache is None else self._cache[rows]
        arrays = (self._qpos[rows], images, self._actions[np.minimum(future, last)], future > last)
        return Batch(*map(torch.from_numpy, arrays))

    def batches(self, row_sets: Iterable[np.ndarray]) -> Iterator[Batch]:
        """A batch for each set of rows, in order. Decoding runs ahead in other threads."""
        if self._cache is not None:
            yield from map(self.batch, row_sets)
            return
        with ThreadPoolExecutor(min(_cores(), BATCHES_AHEAD)) as pool:
            pending: deque[Future[Batch]] = deque()
            for rows in row_sets:
                pending.append(pool.submit(self.batch, rows))
                if len(pending) > BATCHES_AHEAD:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _read_images(self, rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), len(self._cameras), *self._size, 3), np.uint8)
        for i, (row, owner) in enumerate(zip(rows - self._starts[owners], owners, strict=True)):
            for j, camera in enumerate(self._cameras):
                (images[i, j],) = self._episodes[owner].frames(camera, [row], self._size)
        return images


def shuffled(rows: np.ndarray, batch_size: int, seed: int) -> Iterator[np.ndarray]:
    """Endless batches of rows, which use every row once before any is used again."""
    generator, queue = np.random.default_rng(seed), rows[:0]
    while True:
        while len(queue) < batch_size:
            queue = np.concatenate([queue, generator.permutation(rows)])
        yield queue[:batch_size]
        queue = queue[batch_size:]


def _first_move(episode: Episode) -> int:
    return int((np.abs(episode.action - episode.action[0]).max(axis=1) > STILL_RAD).argmax())


def _cores() -> int:
    return os.cpu_count() or 1
