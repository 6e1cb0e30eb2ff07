"""The URDF describes the same arms as the simulator's scene."""

from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest

URDF = Path(__file__).parents[1] / "urdf" / "aloha.urdf"
SIDES = ("left", "right")
ARM_JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate")
JOINTS = (*ARM_JOINTS, "left_finger", "right_finger")
# The scene rounds the right arm's yaw to 3.1416, which is 7.3e-6 rad more than a half turn.
TOLERANCE = 1e-5


@pytest.fixture(scope="module")
def urdf():
    robot = ElementTree.parse(URDF).getroot()
    # Keep the fixed links as bodies, and give each body the token mass that MuJoCo insists on.
    options = ElementTree.SubElement(robot, "mujoco")
    ElementTree.SubElement(options, "compiler", fusestatic="false", boundmass="1", boundinertia="1")
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(robot, encoding="unicode"))


@pytest.fixture(scope="module")
def scene():
    # Importing gym_aloha would load Gymnasium, and only its files are needed.
    assets = Path(find_spec("gym_aloha").origin).parent / "assets"
    return mujoco.MjModel.from_xml_path(str(assets / "bimanual_viperx_transfer_cube.xml"))


def posed(model, positions):
    data = mujoco.MjData(model)
    for name, position in positions.items():
        data.joint(name).qpos = position
    mujoco.mj_kinematics(model, data)
    return data


def test_movable_joints_have_the_published_names(urdf):
    names = {urdf.joint(index).name for index in range(urdf.njnt)}
    assert names == {f"{side}_{joint}" for side in SIDES for joint in JOINTS}


@pytest.mark.parametrize("side", SIDES)
def test_limits_match_the_scene(urdf, scene, side):
    for joint in JOINTS:
        expected = scene.joint(f"vx300s_{side}/{joint}").range
        assert urdf.joint(f"{side}_{joint}").range == pytest.approx(expected), joint


@pytest.mark.parametrize("side", SIDES)
def test_gripper_and_finger_poses_match_the_scene(urdf, scene, side):
    rng = np.random.default_rng(0)
    for _ in range(50):
        pose = {joint: rng.uniform(*urdf.joint(f"{side}_{joint}").range) for joint in JOINTS}
        described = posed(urdf, {f"{side}_{joint}": pose[joint] for joint in JOINTS})
        simulated = posed(scene, {f"vx300s_{side}/{joint}": pose[joint] for joint in JOINTS})
        for link in ("gripper_link", "left_finger_link", "right_finger_link"):
            actual = described.body(f"{side}_{link}")
            expected = simulated.body(f"vx300s_{side}/{link}")
            assert actual.xpos == pytest.approx(expected.xpos, abs=TOLERANCE), link
            assert actual.xmat == pytest.approx(expected.xmat, abs=TOLERANCE), link


@pytest.mark.parametrize("side", SIDES)
def test_zero_pose_matches_the_manufacturers_figure(urdf, side):
    data = posed(urdf, {})
    base, tool = data.body(f"{side}_base_link"), data.body(f"{side}_ee_gripper_link")
    in_base_frame = base.xmat.reshape(3, 3).T @ (tool.xpos - base.xpos)
    assert in_base_frame == pytest.approx([0.536494, 0, 0.42705], abs=1e-9)


@pytest.mark.parametrize("side", SIDES)
def test_right_finger_mirrors_the_left(side):
    mimic = ElementTree.parse(URDF).find(f"joint[@name='{side}_right_finger']/mimic")
    assert mimic.attrib == {"joint": f"{side}_left_finger", "multiplier": "-1"}
