"""Training on an NVIDIA GPU, where a plain step spends most of its time launching kernels."""

from contextlib import nullcontext

import torch
from torch import Tensor

from aloha_act.errors import AlohaError
from aloha_act.policy.act import Act
from aloha_act.policy.fused import fuse, half_precision
from aloha_act.training.learner import Learner
from aloha_act.training.precision import MIXED, mixed_precision_agrees
from aloha_act.training.recipe import Recipe
from aloha_act.training.samples import Batch

STEPS_BEFORE_RECORDING = 2  # The optimiser makes its state in these, and cuDNN picks its kernels.


def make_learner(network: Act, recipe: Recipe, example: Batch, *, plain: bool = False) -> Learner:
    """The fastest learner that is sound on this machine, or else the `plain` one.

    `example` is a sample or two from the data, on which mixed precision is checked.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if plain or device.type == "cpu" or torch.version.hip:  # ROCm also answers as "cuda".
        return Learner(network, recipe, device)
    mixed = (
        recipe.network.backbone == "resnet18"  # Keypoints need precision and little arithmetic.
        and torch.cuda.is_bf16_supported(including_emulation=False)
        and mixed_precision_agrees(network, example.to(device))
    )
    return GraphLearner(network, recipe, mixed=mixed)


class GraphLearner(Learner):
    """Records a whole step, optimiser included, as one CUDA graph, and replays it.

    With `mixed`, the network is fused and computes in bfloat16. Its weights stay float32.
    """

    def __init__(self, network: Act, recipe: Recipe, *, mixed: bool) -> None:
        self.mixed = mixed
        if mixed:
            fuse(network, MIXED)
        super().__init__(network, recipe, torch.device("cuda"))
        self._rate = torch.zeros((), device="cuda")  # A number would be frozen into the graph.
        self._optimiser.param_groups[0]["lr"] = self._rate

        self._uploading, self._recording = torch.cuda.Stream(), torch.cuda.Stream()
        self._previous_step = torch.cuda.Event(blocking=True)
        self._unrecorded_steps = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def _set_learning_rate(self, rate: float) -> None:
        self._rate.fill_(rate)

    def _losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with half_precision(MIXED) if self.mixed else nullcontext():
            return super()._losses(batch)

    def _learn_from(self, batch: Batch) -> Tensor:
        batch = self._upload(batch)
        if self._graph is None and self._unrecorded_steps >= STEPS_BEFORE_RECORDING:
            try:
                self._graph = self._record(batch)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:  # A failed recording leaves CUDA unfit to carry on.
                raise AlohaError(
                    f"This GPU cannot record a training step ({error}). Train with --plain."
                ) from error
        if self._graph is None or batch.images.shape != self._inputs.images.shape:
            return self._learn_unrecorded(batch)
        for recorded, tensor in zip(self._inputs, batch, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
        # Staying one step ahead keeps the GPU busy. Any further only piles up batches.
        self._previous_step.synchronize()
        self._previous_step.record()
        return self._outputs.clone()

    def _upload(self, batch: Batch) -> Batch:
        """On a stream of its own, so that the copy overlaps the step before."""
        with torch.cuda.stream(self._uploading):
            batch = batch.to(self._device)
        torch.cuda.current_stream().wait_stream(self._uploading)
        for tensor in batch:
            tensor.record_stream(torch.cuda.current_stream())
        return batch

    def _learn_unrecorded(self, batch: Batch) -> Tensor:
        """On the stream that will be recorded, because libraries set themselves up per stream."""
        self._unrecorded_steps += 1
        torch.cuda.synchronize()
        with torch.cuda.stream(self._recording), torch.backends.cudnn.flags(True, benchmark=True):
            losses = super()._learn_from(batch)
        torch.cuda.synchronize()
        return losses

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        graph, self._inputs = torch.cuda.CUDAGraph(), Batch(*map(torch.clone, batch))
        self._optimiser.param_groups[0]["capturable"] = True
        self._optimiser.zero_grad()
        with (
            torch.backends.cudnn.flags(True, benchmark=True),
            # The loader's threads go on pinning memory meanwhile.
            torch.cuda.graph(graph, stream=self._recording, capture_error_mode="thread_local"),
        ):
            self._outputs = super()._learn_from(self._inputs)
        return graph
