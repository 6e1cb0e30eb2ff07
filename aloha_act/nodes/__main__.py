"""One node's process: `python -m aloha_act.nodes NAME PLAN_AS_JSON [--ros-args ...]`."""

import signal
import sys

from aloha_act.errors import AlohaError
from aloha_act.nodes.stopping import StopRequest


def main() -> None:
    # Outside the block below signals are ignored: `ros2 launch` may repeat one while we exit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # The slow imports come after this, so that an early Ctrl-C leaves no traceback.
    with StopRequest(follow_parent=True) as stop:
        from aloha_act.nodes.plan import Plan
        from aloha_act.nodes.process import run_node

        name, plan, *ros_arguments = sys.argv[1:]
        try:
            run_node(name, Plan.model_validate_json(plan), stop, ros_arguments)
        except (AlohaError, OSError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
