"""Choosing the episodes to learn from, splitting them, and measuring their statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aloha_act.data.episode import Episode, episode_files, load_episode
from aloha_act.errors import AlohaError, unknown
from aloha_act.policy.config import Scale, Statistics, imagenet_scales
from aloha_act.training.recipe import Recipe

MIN_STD = 0.01  # as in the original: a joint that never moves must not magnify its noise


@dataclass(frozen=True)
class Demonstrations:
    training: list[Episode]
    validation: list[Episode]
    left_out: list[Episode]  # failed, interrupted, or driven by a policy
    cameras: tuple[str, ...]

    def statistics(self) -> Statistics:
        """From the training episodes only, so that validation is a fair test."""

        def scale(parts: list[np.ndarray]) -> Scale:
            rows = np.concatenate(parts, dtype=np.float64)
            return Scale(mean=rows.mean(0).tolist(), std=rows.std(0).clip(MIN_STD).tolist())

        return Statistics(
            state=scale([episode.qpos for episode in self.training]),
            action=scale([episode.action for episode in self.training]),
            images=imagenet_scales(len(self.cameras)),
        )


def load_demonstrations(folder: Path, recipe: Recipe) -> Demonstrations:
    """Split by episode: neighbouring frames are so alike that a split by frame would leak."""
    if not folder.is_dir():
        raise AlohaError(f"There is no folder {folder}. Give the folder that holds the episodes.")
    episodes = [load_episode(path) for path in episode_files(folder)]
    usable = [episode for episode in episodes if _is_demonstration(episode)]
    if len(usable) < 2:
        raise AlohaError(
            f"{folder} holds {len(episodes)} episode files (*.hdf5), of which {len(usable)} are "
            "successful demonstrations. Training needs at least 2: record more with "
            "`aloha-act teleop` or `aloha-act collect`."
        )
    cameras = recipe.cameras or tuple(sorted({name for e in usable for name in e.cameras}))
    _require_alike(usable, cameras)

    held_out = min(max(1, round(recipe.validation_share * len(usable))), len(usable) - 1)
    chosen = set(np.random.default_rng(recipe.seed).permutation(len(usable))[:held_out].tolist())
    return Demonstrations(
        training=[episode for i, episode in enumerate(usable) if i not in chosen],
        validation=[episode for i, episode in enumerate(usable) if i in chosen],
        left_out=[episode for episode in episodes if not _is_demonstration(episode)],
        cameras=cameras,
    )


def _is_demonstration(episode: Episode) -> bool:
    return episode.info.authority == "teleop" and episode.info.outcome in ("success", None)


def _require_alike(episodes: Sequence[Episode], cameras: Sequence[str]) -> None:
    first = episodes[0]
    if not cameras:
        raise AlohaError(f"{first.path} has no cameras, and ACT needs one. Record with a camera.")
    tasks = {episode.info.task: episode.path for episode in episodes if episode.info.task}
    if len(tasks) > 1:
        found = " and ".join(f"{task} (as in {path.name})" for task, path in tasks.items())
        raise AlohaError(f"{first.path.parent} mixes the tasks {found}. Give each its own folder.")
    for episode in episodes:
        for camera in cameras:
            if camera not in episode.cameras:
                problem = unknown("camera", camera, episode.cameras)
                raise AlohaError(f"{episode.path}: {problem} Name them with --cameras.")
        if episode.action.shape != episode.qpos.shape:
            raise AlohaError(
                f"{episode.path} has {episode.action.shape[1]} action columns for "
                f"{episode.qpos.shape[1]} joints. Training needs one action column per joint."
            )
        for field in ("joint_names", "rate_hz"):
            ours, theirs = getattr(episode.info, field), getattr(first.info, field)
            if ours != theirs:
                raise AlohaError(
                    f"{episode.path} has {field} {ours}, but {first.path.name} has {theirs}. "
                    "Keep the episodes of each robot in their own folder."
                )
