"""Teleoperate the arms, and with out:=DIR record demonstrations. Simulated by default."""

from launch import LaunchDescription

from aloha_act.nodes.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("teleop")
