"""Running a graph without `ros2 launch`."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aloha_act.errors import AlohaError
from aloha_act.nodes.graph import processes
from aloha_act.nodes.plan import Plan
from aloha_act.nodes.stopping import StopRequest

POLL_S = 0.05
GRACE_S = 30.0  # for the recorder to save an interrupted episode


def run_graph(plan: Plan) -> list[dict[str, Any]]:
    """Run until the episodes are done, a node ends, or Ctrl-C. No process outlives this.

    Returns the finished episodes, each with its seed, stage, success and file.
    """
    environment = {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{name}] {message}", **os.environ}
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "report.jsonl")
        report.touch()
        commands = processes(plan.model_copy(update={"report": report}))
        nodes: dict[str, subprocess.Popen[bytes]] = {}
        with StopRequest() as stop, ExitStack() as cleanup:
            cleanup.callback(_stop, nodes)
            for name, command in commands.items():
                # In a session of its own, a node gets Ctrl-C from us alone, and only once.
                nodes[name] = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=sys.__stderr__,
                    start_new_session=True,
                )
            while not stop.requested and all(node.poll() is None for node in nodes.values()):
                time.sleep(POLL_S)
        episodes = [json.loads(line) for line in report.read_bytes().splitlines()]
    for name, node in nodes.items():
        if node.returncode not in (0, -signal.SIGTERM):
            raise AlohaError(
                f"The graph stopped because the {name} node ended with status {node.returncode}. "
                "If it gave a reason, that is above."
            )
    return episodes


def _stop(nodes: dict[str, "subprocess.Popen[bytes]"]) -> None:
    for node in nodes.values():
        node.terminate()
    deadline = time.monotonic() + GRACE_S
    for node in nodes.values():
        with suppress(subprocess.TimeoutExpired):
            node.wait(max(0.0, deadline - time.monotonic()))
        node.kill()
        node.wait()
