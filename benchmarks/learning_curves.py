"""Does the fast CUDA path learn what plain float32 learns? Trains both ways and prints the curves.

Checkpoints are left in OUT, for `aloha-act eval`.
"""

import argparse
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from workload import DEVICE, print_machine, print_row

from aloha_act.training.recipe import load_recipe
from aloha_act.training.run import train

PATHS = ("fast", "plain")


def curve(checkpoint: Path, tag: str) -> str:
    """The value after a tenth of the steps, after half of them, and at the end."""
    points = EventAccumulator(str(checkpoint / "tensorboard")).Reload().Scalars(tag)
    return ", ".join(f"{points[max(0, len(points) // part - 1)].value:.4f}" for part in (10, 2, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--preset", default="compact")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--only", nargs="+", choices=PATHS, default=list(PATHS))
    options = parser.parse_args()
    if DEVICE.type != "cuda":
        parser.error("this needs a CUDA device: on a CPU, both paths are the plain one")

    print_machine()
    print_row("Run", "Training L1", "Validation L1", "Samples/s", "Data wait, s", "Whole run, s")
    for seed in options.seeds:
        recipe = load_recipe(options.preset, steps=options.steps, seed=seed)
        for name in options.only:
            out = options.out / f"{Path(options.preset).stem}-{seed}-{name}"
            report = train(options.data, out, recipe, plain=name == "plain")
            curves = (curve(out, tag) for tag in ("training/l1", "validation/l1"))
            speed = (report.samples_per_second, report.data_wait_seconds, report.seconds)
            print_row(out.name, *curves, *speed)


if __name__ == "__main__":
    main()
