"""Let a policy drive the arms. By default, the bundled one in simulation."""

from launch import LaunchDescription

from aloha_act.nodes.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("rollout")
