"""Which scenes demonstrations and trials use. A seed decides where the objects lie."""

from contextlib import suppress
from pathlib import Path

from aloha_act.data.episode import episode_files, load_episode
from aloha_act.errors import AlohaError

FIRST_TRIAL_SEED = 1000  # as in LeRobot's evaluation
FIRST_DEMONSTRATION_SEED = 1_000_000  # far from any trial's, so that trials are unseen


def next_demonstration_seed(folder: Path | None) -> int:
    """The seed after the highest in `folder`, so that adding to it never repeats an episode."""
    highest = FIRST_DEMONSTRATION_SEED - 1
    for path in episode_files(folder) if folder else ():
        with suppress(AlohaError):  # One damaged file must not stop further recording.
            highest = max(highest, load_episode(path).info.seed or 0)
    return highest + 1
