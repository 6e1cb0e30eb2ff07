"""One network, its optimiser, and the step that improves it."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from aloha_act.policy.act import Act
from aloha_act.training.recipe import Recipe
from aloha_act.training.samples import Batch

WARM_UP_SHARE = 0.1


def learning_rate(recipe: Recipe, step: int) -> float:
    """For `step`, counted from 0. One cycle is a linear rise, then half a cosine down to zero."""
    if recipe.schedule == "constant":
        return recipe.learning_rate
    done = (step + 0.5) / recipe.steps
    if done < WARM_UP_SHARE:
        return recipe.learning_rate * done / WARM_UP_SHARE
    fall = (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)
    return recipe.learning_rate * (1 + math.cos(math.pi * fall)) / 2


class Learner:
    """Plain PyTorch in float32, on any device."""

    def __init__(self, network: Act, recipe: Recipe, device: torch.device) -> None:
        self.network = network.to(device)
        self.steps_done = 0
        self._recipe, self._device = recipe, device
        self._optimiser = torch.optim.AdamW(
            network.parameters(),
            recipe.learning_rate,
            betas=(0.9, recipe.adam_beta2),
            weight_decay=recipe.weight_decay,
            fused=True,
        )

    def step(self, batch: Batch) -> Tensor:
        """Learn from one batch. Returns its L1 and KL, shape (2,), still on the device."""
        self._set_learning_rate(learning_rate(self._recipe, self.steps_done))
        losses = self._learn_from(batch)
        self.steps_done += 1
        return losses

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> float:
        """The mean L1 of normalised actions, with the latent at zero."""
        self.network.eval()
        total = rows = 0.0
        for batch in batches:
            count = float((~batch.padding).sum())
            total += count * float(self._losses(batch.to(self._device))[0])
            rows += count
        return total / rows

    def _set_learning_rate(self, rate: float) -> None:
        self._optimiser.param_groups[0]["lr"] = rate

    def _losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.network.losses(*batch)

    def _learn_from(self, batch: Batch) -> Tensor:
        recipe, network = self._recipe, self.network.train()
        qpos, *rest = batch.to(self._device)
        noisy = qpos + recipe.state_noise * network.state_scale.std * torch.randn_like(qpos)
        l1, kl = self._losses(Batch(noisy, *rest))

        self._optimiser.zero_grad()
        (l1 + recipe.kl_weight * kl).backward()
        if recipe.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(network.parameters(), recipe.max_gradient_norm)
        self._optimiser.step()
        return torch.stack([l1, kl]).detach()
