"""LeRobot's normalisation. Each of its modes is affine, so each becomes a mean and a std."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor

from aloha_act.errors import AlohaError
from aloha_act.files import validate
from aloha_act.policy.config import Scale, Statistics
from aloha_act.policy.importers.foreign import unsupported
from aloha_act.policy.importers.lerobot_config import ACTION, STATE, Config, Feature
from aloha_act.policy.importers.reading import COPY_AGAIN, read_json, read_safetensors

PREPROCESSOR, POSTPROCESSOR = "policy_preprocessor.json", "policy_postprocessor.json"
# These leave the numbers alone. Renaming comes first, so config.json has the new names.
NEUTRAL_STEPS = ("rename_observations_processor", "to_batch_processor", "device_processor")
# Up to LeRobot 0.3.3, modules of these names keep the statistics among the weights.
NORMALISING_MODULES = ("normalize_inputs", "normalize_targets", "unnormalize_outputs")
EPS = 1e-8

# The statistics that a mode reads. All but the first map the range between them onto -1 to 1.
MODES = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}


@dataclass(frozen=True)
class _Normaliser:
    path: Path  # of the statistics
    statistics: Mapping[str, Tensor]  # by "<feature>.<statistic>"
    modes: Mapping[str, str]  # by feature
    eps: float = EPS

    def scale(self, feature: str, size: int) -> Scale:
        mode = self.modes.get(feature, "IDENTITY")
        if mode == "IDENTITY":
            return Scale(mean=(0.0,) * size, std=(1.0,) * size)
        if mode not in MODES:
            raise unsupported(self.path.parent, f"normalises {feature} by {mode}")
        pair = [self._vector(f"{feature}.{name}", size) for name in MODES[mode]]
        mean, std = (pair[0], pair[1] + self.eps) if mode == "MEAN_STD" else self._range(*pair)
        values = {"mean": mean.tolist(), "std": std.tolist()}
        return validate(Scale, values, f"{feature} in {self.path}")

    def _range(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """LeRobot maps a constant to -1, which needs a middle that float32 can tell from `low`."""
        just_above = torch.maximum(low + self.eps / 2, low.nextafter(low + 1))
        middle = torch.where(high == low, just_above, (low + high) / 2)
        return middle, middle - low

    def _vector(self, name: str, size: int) -> Tensor:
        # LeRobot's migration from 0.3 to 0.4 stores cam_high's statistics under cam.high.
        stored = self.statistics.get(name, self.statistics.get(name.replace("_", ".")))
        if stored is None:  # LeRobot would skip the feature, whether or not training did
            raise AlohaError(
                f"{self.path} has no {name}. Restore the statistics of the training run or, if "
                "it had none for this feature, set the feature's normalisation to IDENTITY."
            )
        vector = stored.flatten().float()
        if len(vector) != size:
            raise AlohaError(
                f"{self.path}: {name} has {len(vector)} values, not {size}. {COPY_AGAIN}"
            )
        return vector


class _Step(BaseModel):
    registry_name: str = "a class of its own"
    config: dict[str, Any] = {}
    state_file: str | None = None


class _Pipeline(BaseModel):
    steps: list[_Step]


class _NormaliserConfig(BaseModel):
    features: dict[str, Feature]
    norm_map: dict[str, str]
    eps: float = EPS
    normalize_observation_keys: list[str] | None = None


def read_statistics(weights: Path, tensors: Mapping[str, Tensor], config: Config) -> Statistics:
    """From the weights' own `tensors`, or else from the processor files beside `weights`."""
    if any(name.startswith(NORMALISING_MODULES) for name in tensors):
        inputs = _from_weights(weights, tensors, config, "normalize_inputs")
        outputs = _from_weights(weights, tensors, config, "unnormalize_outputs")
    else:
        inputs = _from_pipeline(weights.with_name(PREPROCESSOR), "normalizer_processor")
        outputs = _from_pipeline(weights.with_name(POSTPROCESSOR), "unnormalizer_processor")
    joints = config.features[STATE].shape[0]
    return Statistics(
        state=inputs.scale(STATE, joints),
        action=outputs.scale(ACTION, joints),
        images=tuple(inputs.scale(name, 3) for name in config.images),
    )


def _from_weights(
    path: Path, tensors: Mapping[str, Tensor], config: Config, module: str
) -> _Normaliser:
    statistics = {
        f"{feature}.{name}": tensors[key]
        for feature in config.features
        for name in chain(*MODES.values())
        if (key := f"{module}.buffer_{feature.replace('.', '_')}.{name}") in tensors
    }
    return _Normaliser(path, statistics, _modes(config.features, config.normalization_mapping))


def _from_pipeline(path: Path, wanted: str) -> _Normaliser:
    steps = validate(_Pipeline, read_json(path), path).steps
    steps = [step for step in steps if step.registry_name not in NEUTRAL_STEPS]
    if (names := [step.registry_name for step in steps]) != [wanted]:
        raise unsupported(path, f"has {', '.join(names) or 'nothing'} in place of one {wanted}")
    (step,) = steps
    config = validate(_NormaliserConfig, step.config, path)
    modes = _modes(config.features, config.norm_map)
    if (chosen := config.normalize_observation_keys) is not None:
        modes = {name: mode for name, mode in modes.items() if name in (*chosen, ACTION)}
    if step.state_file is None:
        return _Normaliser(path, {}, modes)
    state = path.parent / step.state_file
    return _Normaliser(state, read_safetensors(state), modes, config.eps)


def _modes(features: Mapping[str, Feature], by_type: Mapping[str, str]) -> dict[str, str]:
    return {name: by_type.get(feature.type, "IDENTITY") for name, feature in features.items()}
