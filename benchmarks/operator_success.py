"""How often the scripted operator completes each task: python benchmarks/operator_success.py"""

from aloha_act.evaluation.collect import demonstrate
from aloha_act.robot.description import load_robot
from aloha_act.robot.task import load_task
from aloha_act.sim.world import World

SEEDS = range(1000, 1100)


def main() -> None:
    robot = load_robot("sim")
    for name in ("transfer_cube", "insertion"):
        world, successes = World(robot, load_task(name, robot)), 0
        for seed in SEEDS:
            demonstrate(world, seed)
            successes += world.score.ends_in_success
        print(f"{name}: {successes} of {len(SEEDS)}")


if __name__ == "__main__":
    main()
