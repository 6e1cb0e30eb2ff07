"""The life of a node in its process."""

import gc
import os
from contextlib import suppress
from importlib import import_module

import rclpy
from rclpy.signals import SignalHandlerOptions

from aloha_act.nodes.base import GraphNode, StoppedError
from aloha_act.nodes.plan import Plan
from aloha_act.nodes.stopping import StopRequest


def run_node(name: str, plan: Plan, stop: StopRequest) -> None:
    _limit_discovery(plan.discovery)
    kind = name.partition("_")[0]
    node_class = getattr(import_module(f"aloha_act.nodes.{kind}"), f"{kind.title()}Node")
    arguments = ["--ros-args", "--log-level", plan.log_level]
    # rclpy's own handlers would end the context before a node can finish its work.
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node: GraphNode = node_class(name, plan, stop)
        gc.freeze()  # Later collections then skip all that start-up made, and stay short.
        try:
            with suppress(StoppedError):
                node.run()
        finally:
            node.finish()
            node.destroy_node()
    finally:
        rclpy.shutdown()


def _limit_discovery(reach: str) -> None:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = reach.upper()
    os.environ.pop("ROS_LOCALHOST_ONLY", None)
    if reach == "localhost" and os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"  # Later releases warn about this name.
