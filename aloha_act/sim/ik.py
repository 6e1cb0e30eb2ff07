"""Inverse kinematics for one follower, by damped least squares."""

import mujoco
import numpy as np

TOOL_POINT = np.array([0.14, 0, 0])  # between the fingers, in the gripper link's frame
DAMPING = 1e-4
MAX_STEP_RAD = 0.2
TOLERANCE = 1e-5
MAX_ITERATIONS = 200


class InverseKinematics:
    def __init__(self, model: mujoco.MjModel, arm: str) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        self._gripper = model.body(f"vx300s_{arm}/gripper_link").id
        first = model.joint(f"vx300s_{arm}/waist").id
        self._joints = slice(first, first + 6)
        self._heading = 0.0 if arm == "left" else np.pi

    def solve(self, point: np.ndarray, pitch: float, roll: float, guess: np.ndarray) -> np.ndarray:
        """Joints (6,) near `guess` that put the tool at `point`, facing the other arm's side.

        `pitch` tilts the gripper down and `roll` turns it about its own axis, in radians.
        """
        model, data = self._model, self._data
        goal, turn, jacobian = np.empty(4), np.empty(3), np.empty((6, model.nv))
        mujoco.mju_euler2Quat(goal, [self._heading, pitch, roll], "zyx")
        joints = data.qpos[self._joints]
        # The wrist starts out bent the right way. Crossing its straight pose could flip it over,
        # and demonstrations that flip for some objects and not for others are hard to learn.
        waist, shoulder, elbow = guess[:3]
        joints[:] = waist, shoulder, elbow, 0, pitch - shoulder - elbow, roll
        for _ in range(MAX_ITERATIONS):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            rotation = data.xmat[self._gripper].reshape(3, 3)
            tool = data.xpos[self._gripper] + rotation @ TOOL_POINT
            mujoco.mju_subQuat(turn, goal, data.xquat[self._gripper])
            error = np.concatenate([point - tool, rotation @ turn])
            if np.abs(error).max() < TOLERANCE:
                break
            mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], tool, self._gripper)
            slope = jacobian[:, self._joints]
            step = slope.T @ np.linalg.solve(slope @ slope.T + DAMPING * np.eye(6), error)
            joints += step / max(1, np.abs(step).max() / MAX_STEP_RAD)
            joints[:] = joints.clip(*model.jnt_range[self._joints].T)
        return joints.copy()
