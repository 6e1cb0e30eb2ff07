"""The commands that run on ROS."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from aloha_act.cli import options
from aloha_act.cli.options import command, report
from aloha_act.errors import AlohaError

if TYPE_CHECKING:
    from aloha_act.nodes.plan import Plan

INTERRUPTED = 130

Out = Annotated[Path | None, Option(help="The folder to record into. Default: record nothing.")]
Episodes = Annotated[int | None, Option(min=1, help="How many. Default: until Ctrl-C.")]
Namespace = Annotated[str, Option(help="For all nodes, topics and services.")]
LogLevel = Annotated[str, Option(help="debug, info, warn, error or fatal.")]
Discovery = Annotated[str, Option(help="localhost, or subnet to reach other hosts.")]


def teleop(
    robot: options.Robot = "sim",
    task: options.Task = None,
    out: Out = None,
    episodes: Episodes = None,
    seed: options.Seed = None,
    namespace: Namespace = "",
    params_file: options.ParamsFile = None,
    log_level: LogLevel = "info",
    discovery: Discovery = "localhost",
    as_json: options.Json = False,
) -> None:
    """Teleoperate through the ROS graph, and record demonstrations.

    Example: aloha-act teleop --episodes 3 --out runs/cube-data
    """
    _run(make_plan("teleop", **locals()), as_json)


def rollout(
    checkpoint: options.Checkpoint = None,
    robot: options.Robot = "sim",
    task: options.Task = None,
    out: Out = None,
    episodes: Episodes = None,
    seed: options.Seed = None,
    cameras: options.CameraMap = "",
    external_policy: Annotated[
        bool, Option("--external-policy", help="Start no policy node, and wait for yours.")
    ] = False,
    namespace: Namespace = "",
    params_file: options.ParamsFile = None,
    log_level: LogLevel = "info",
    discovery: Discovery = "localhost",
    as_json: options.Json = False,
) -> None:
    """Let a policy drive the arms through the ROS graph.

    Example: aloha-act rollout runs/cube --episodes 10
    """
    _run(make_plan("rollout", **locals()), as_json)


def serve(
    checkpoint: options.Checkpoint = None,
    robot: options.Robot = "sim",
    cameras: options.CameraMap = "",
    namespace: Namespace = "",
    params_file: options.ParamsFile = None,
    log_level: LogLevel = "info",
    discovery: Discovery = "localhost",
) -> None:
    """Run the policy node alone, for `rollout --external-policy`.

    Example, on a GPU host: aloha-act serve runs/cube --discovery subnet
    """
    # Serving needs no task, so the checkpoint's own need not be a built-in one.
    plan = make_plan("serve", **locals(), task="transfer_cube")
    from aloha_act.nodes.graph import require_ros
    from aloha_act.nodes.stopping import StopRequest

    require_ros()
    with StopRequest() as stop:
        from aloha_act.nodes.process import run_node

        run_node("policy", plan, stop)


def graph(plan: str) -> None:
    """Print the processes of a plan that is given as JSON. The launch files call this."""
    from aloha_act.nodes.graph import processes

    print(json.dumps(processes(make_plan(**json.loads(plan)))))


def make_plan(graph: str, *, as_json: bool = False, **asked: Any) -> "Plan":
    """The plan's fields are named like the commands' options and the launch arguments."""
    from aloha_act.files import validate
    from aloha_act.nodes.plan import Plan

    plan = validate(Plan, {"graph": graph, **asked}, "The command")
    if plan.external_policy and plan.checkpoint:
        raise AlohaError(
            f"An external policy brings its own checkpoint. Leave out {plan.checkpoint}, and run "
            f"`{command('serve', plan.checkpoint)}` beside this."
        )
    return plan


def _run(plan: "Plan", as_json: bool) -> None:
    from aloha_act.nodes.starter import run_graph

    run = run_graph(plan)
    trials = run.trials
    successes = sum(trial["success"] for trial in trials)
    lines = [f"{plan.task.name}: {successes} of {len(trials)} episodes succeeded."]
    if plan.graph == "teleop" and plan.out and successes:
        lines.append(options.suggest_training(plan.out))
    values = {"task": plan.task.name, "episodes": len(trials), "successes": successes}
    if trials or not run.failure:
        report(as_json, {**values, "trials": trials}, *lines)
    if run.failure:
        raise run.failure
    if plan.episodes and len(trials) < plan.episodes:
        raise Exit(INTERRUPTED)
