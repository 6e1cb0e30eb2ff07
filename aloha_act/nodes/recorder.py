"""The recorder: saves what happens between `recorder/start` and its end as an ALOHA episode."""

from functools import partial

from sensor_msgs.msg import CompressedImage, JointState
from std_msgs.msg import String

from aloha_act.control.modes import Mode, RefusedError
from aloha_act.data.info import SCRIPTED_OPERATOR, EpisodeInfo, Outcome
from aloha_act.data.take import Take
from aloha_act.data.writer import write_episode
from aloha_act.errors import AlohaError
from aloha_act.nodes import messages
from aloha_act.nodes.base import GraphNode
from aloha_act.nodes.lockstep import SENSE, Moment
from aloha_act.nodes.plan import Plan
from aloha_act.nodes.stopping import StopRequest

NOT_RECORDING = "nothing is being recorded"


class RecorderNode(GraphNode):
    def __init__(self, name: str, plan: Plan, stop: StopRequest) -> None:
        super().__init__(name, plan, stop)
        self._take: Take | None = None
        self._jpegs: dict[str, bytes] = {}
        self._seed: int | None = None
        self._policy_drove = False

        self.serve("recorder/start", self._start)
        self.serve("recorder/stop", partial(self._save, "success"))
        self.serve("recorder/fail", partial(self._save, "failure"))
        self.serve("recorder/discard", partial(self._save, "discarded"))
        if plan.out:
            for camera in plan.task.cameras:
                keep = partial(self._on_frame, camera)
                self.subscribe(CompressedImage, messages.camera_topic(camera), keep)
            self.subscribe(JointState, messages.FOLLOWERS, self._on_followers)
            self.subscribe(String, messages.HEARTBEAT, self._on_heartbeat)
            self.follow_mode()
            self.on_turn(SENSE, self._on_moment)

    def finish(self) -> None:
        if not self._take:
            return
        try:
            self.log.info(f"Saved the interrupted episode as {self._save('interrupted')}")
        except RefusedError as refusal:
            if self._take:  # It had rows, and they are lost.
                raise AlohaError(str(refusal)) from refusal

    def _start(self) -> str:
        if not self.plan.out:
            raise RefusedError(
                "there is no folder to record into; start with out:=DIR or --out DIR"
            )
        if not self._take:
            self._take, self._policy_drove = Take(self.plan.task.cameras), False
        return "recording"

    def _save(self, outcome: Outcome) -> str:
        """Returns the episode's path. If writing fails the take is kept, to be saved again."""
        plan = self.plan
        if not self._take or not plan.out:
            raise RefusedError(NOT_RECORDING)
        info = EpisodeInfo(
            joint_names=plan.robot.joint_names,
            rate_hz=plan.robot.rate_hz,
            task=plan.task.name,
            authority="policy" if self._policy_drove else "teleop",
            operator=None if self._policy_drove else SCRIPTED_OPERATOR,
            outcome=outcome,
            seed=self._seed,
        )
        recording = self._take.finish(info, sim=True)
        if not recording:
            self._take = None
            raise RefusedError(f"{NOT_RECORDING}: the arms were held all along")
        try:
            path = write_episode(plan.out, recording)
        except OSError as error:
            raise RefusedError(
                f"could not save the episode in {plan.out}: {error.strerror}; free some space"
            ) from error
        self._take = None
        return str(path)

    def _on_moment(self, moment: Moment) -> None:
        self._seed = moment.seed

    def _on_frame(self, camera: str, message: CompressedImage) -> None:
        self._jpegs[camera] = bytes(message.data)

    def _on_heartbeat(self, message: String) -> None:
        if self._take:
            heartbeat = messages.read_heartbeat(message)
            self._take.add_sent(heartbeat.stamp, heartbeat.sent)

    def _on_followers(self, message: JointState) -> None:
        # Rows of held arms would teach a policy to freeze. The stored stamps show the gap.
        if not self._take or not self.mode.moves:
            return
        self._policy_drove |= self.mode is Mode.POLICY
        qpos, qvel = (
            messages.read_joints(message, self.plan.robot.joint_names, field)
            for field in ("position", "velocity")
        )
        self._take.add_state(messages.seconds(message.header.stamp), qpos, qvel, self._jpegs)
