"""An imported checkpoint computes what its own tool computed."""

import numpy as np
import pytest
from golden import load_case, observation, write_checkpoint

from aloha_act import load_policy
from aloha_act.policy.config import ActConfig
from aloha_act.policy.importers import import_checkpoint


@pytest.mark.parametrize("name", ["original_act", "lerobot_act"])
def test_matches_the_tool_that_wrote_it(name, tmp_path):
    case = load_case(name)
    source = write_checkpoint(case, tmp_path / "source")
    manifest = import_checkpoint(source, tmp_path / "out", case["cameras"], (120, 160))
    policy = load_policy(tmp_path / "out", runtime="reference")
    qpos, images = observation(case)

    def error(images):
        chunk = policy.predict(qpos, images)
        rows = case["expected_rows"].items()
        return max(np.abs(chunk[int(row)] - expected).max() for row, expected in rows)

    assert error(images) < 2e-4
    assert error({camera: image[..., ::-1] for camera, image in images.items()}) > 0.06
    assert manifest == policy.manifest
    assert manifest.network == ActConfig(decoder_layers=1, cvae_layers=4)
    assert manifest.joint_names[::7] == ("left_waist", "right_waist")
