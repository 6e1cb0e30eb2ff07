"""The controller: the only node that writes to the followers."""

from contextlib import suppress

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from aloha_act.control.guard import Guard
from aloha_act.control.modes import Mode, RefusedError
from aloha_act.nodes import messages
from aloha_act.nodes.base import GraphNode
from aloha_act.nodes.graph import claim_graph
from aloha_act.nodes.lockstep import COMMAND, READ, Moment
from aloha_act.nodes.plan import Plan
from aloha_act.nodes.stopping import StopRequest


class ControllerNode(GraphNode):
    def __init__(self, name: str, plan: Plan, stop: StopRequest) -> None:
        self._claim = claim_graph(plan)
        super().__init__(name, plan, stop)
        self._joints = plan.robot.joint_names
        self._guard: Guard | None = None  # until the followers have been read
        self._scene: int | None = None

        self._write_servos = self.publisher(JointState, COMMAND)
        self._publish_state = self.publisher(JointState, messages.FOLLOWERS)
        self._publish_heartbeat = self.publisher(String, messages.HEARTBEAT)
        self.on_turn(READ, self._tick)
        self.subscribe(JointState, messages.TARGETS, self._on_targets)
        self.follow_mode()
        self.serve("estop", self._estop)
        self.serve("reset", self._reset)

    def finish(self) -> None:
        self._claim.close()

    def _tick(self, moment: Moment) -> None:
        positions = np.array(moment.positions)
        self._guard = self._guard or Guard(self.plan.robot, self.plan.settings, positions)
        if moment.seed != self._scene:
            self._scene = moment.seed
            self._guard.restart_at(positions)
        state = messages.joints_message(self._joints, positions, self.time)
        state.velocity = moment.velocities
        self._publish_heartbeat(messages.heartbeat_message(self._guard.tick(self.time)))
        self._publish_state(state)

    def _on_targets(self, message: JointState) -> None:
        with suppress(ValueError):  # To the guard, a malformed message is silence.
            targets, header = messages.read_joints(message, self._joints), message.header
            stamp, guard = messages.seconds(header.stamp), self._guard
            if guard and guard.command(targets, header.frame_id, stamp, self.time):
                self._write_servos(messages.joints_message(self._joints, guard.sent, self.time))

    def _estop(self) -> str:
        self._started().stop("`estop` was called")
        return "stopped, with torque on; call `reset` to go on"

    def _reset(self) -> str:
        guard = self._started()
        if not guard.stopped and self.mode is not Mode.FAULT:
            return "there is no fault"
        guard.enable()  # The aggregator sees the new token, and clears its own fault.
        return "holding"

    def _started(self) -> Guard:
        if not self._guard:
            raise RefusedError("the controller has not read the followers yet; call again")
        return self._guard
