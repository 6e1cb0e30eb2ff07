"""A training run: from a folder of episodes to a checkpoint folder."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from aloha_act import __version__
from aloha_act.errors import AlohaError
from aloha_act.files import require_unused, require_writable
from aloha_act.policy.manifest import LAST_WEIGHTS, WEIGHTS, Manifest
from aloha_act.policy.vision import ResNet18
from aloha_act.policy.weights import build_network, save_weights
from aloha_act.progress import progress
from aloha_act.training.demonstrations import Demonstrations, load_demonstrations
from aloha_act.training.learner import Learner
from aloha_act.training.pretrained import load_imagenet_weights
from aloha_act.training.recipe import Recipe
from aloha_act.training.samples import Samples, shuffled

VALIDATIONS = 20  # in a run; each one also saves the checkpoint
VALIDATION_BATCHES = 16


@dataclass
class Report:
    training_episodes: int
    validation_episodes: int
    left_out_episodes: int
    steps: int = 0
    best_step: int = 0
    best_validation_l1: float = math.inf
    last_validation_l1: float = math.inf
    seconds: float = 0.0


def train(data: Path, out: Path, recipe: Recipe, commands: Sequence[str] = ()) -> Report:
    """Train on `data` and keep `out` a valid checkpoint from the first validation on."""
    require_unused(out)
    run = _Run(load_demonstrations(data, recipe), recipe, out, commands)
    require_writable(out)
    with SummaryWriter(str(out / "tensorboard")) as log:
        try:
            run.learn(log)
        except KeyboardInterrupt:
            if run.learner.steps_done > run.report.steps:
                run.validate_and_save(log)
            raise
    return run.report


class _Run:
    def __init__(
        self, episodes: Demonstrations, recipe: Recipe, out: Path, commands: Sequence[str]
    ) -> None:
        self.recipe, self.out, self.started = recipe, out, time.monotonic()
        self.manifest = _describe(episodes, recipe, commands)
        self.report = Report(*map(len, (episodes.training, episodes.validation, episodes.left_out)))

        torch.manual_seed(recipe.seed)
        network = build_network(self.manifest)
        if recipe.pretrained and isinstance(network.vision, ResNet18):
            load_imagenet_weights(network.vision)
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.learner = Learner(network, recipe, device)

        shape = (episodes.cameras, self.manifest.image_size, recipe.network.chunk_size)
        self.training = Samples(episodes.training, *shape)
        self.training.cache_images()
        self.validation = Samples(episodes.validation, *shape)

    def learn(self, log: SummaryWriter) -> None:
        recipe, note = self.recipe, ""
        rows = islice(shuffled(self.training.rows, recipe.batch_size, recipe.seed), recipe.steps)
        interval = max(100, recipe.steps // VALIDATIONS)
        losses = []
        with progress("Training", recipe.steps) as advance:
            for step, batch in enumerate(self.training.batches(rows), 1):
                losses.append(self.learner.step(batch))
                if step % interval == 0 or step == recipe.steps:
                    l1, kl = torch.stack(losses).mean(dim=0).tolist()
                    losses.clear()
                    log.add_scalar("training/l1", l1, step)
                    log.add_scalar("training/kl", kl, step)
                    self.validate_and_save(log)
                    note = f"L1 {l1:.4f}, validation {self.report.last_validation_l1:.4f}"
                advance(note)

    def validate_and_save(self, log: SummaryWriter) -> None:
        report, step, size = self.report, self.learner.steps_done, self.recipe.batch_size
        # The same rows each time, spread evenly over the held-out episodes.
        rows = self.validation.rows
        rows = rows[:: math.ceil(len(rows) / (VALIDATION_BATCHES * max(size, 32)))]
        l1 = self.learner.validate(
            self.validation.batches(np.split(rows, range(size, len(rows), size)))
        )
        if not math.isfinite(l1):
            raise AlohaError(f"Training diverged by step {step}. Lower the preset's learning_rate.")
        log.add_scalar("validation/l1", l1, step)

        report.steps, report.last_validation_l1 = step, l1
        report.seconds = round(time.monotonic() - self.started, 1)
        save_weights(self.learner.network, self.out / LAST_WEIGHTS)
        if l1 < report.best_validation_l1:
            report.best_step, report.best_validation_l1 = step, l1
            save_weights(self.learner.network, self.out / WEIGHTS)
        origin = {**self.manifest.origin, "result": vars(report)}
        self.manifest.model_copy(update={"origin": origin}).write(self.out)


def _describe(episodes: Demonstrations, recipe: Recipe, commands: Sequence[str]) -> Manifest:
    first = episodes.training[0]
    tasks = {episode.info.task for episode in episodes.training}
    return Manifest(
        network=recipe.network,
        cameras=episodes.cameras,
        image_size=recipe.image_size or first.images(0)[episodes.cameras[0]].shape[:2],
        joint_names=first.info.joint_names,
        rate_hz=first.info.rate_hz,
        task=tasks.pop() if len(tasks) == 1 else None,
        statistics=episodes.statistics(),
        commands=tuple(commands),
        origin={
            "recipe": recipe.model_dump(mode="json"),
            "training_episodes": [episode.path.name for episode in episodes.training],
            "validation_episodes": [episode.path.name for episode in episodes.validation],
            "versions": {"aloha_act": __version__, "torch": str(torch.__version__)},
        },
    )
