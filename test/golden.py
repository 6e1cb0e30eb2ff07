"""Other tools' checkpoints, rebuilt from the names, shapes and seed in data/golden/.

A case's `expected_rows` is what the tool in its `produced_by` computed from exactly these
pseudo-random numbers, so the way they are drawn cannot change.
"""

import json
import math
import pickle
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

# The paper's width, feed-forward size and chunk size, with those that follow from them.
SMALLER = {512: 32, 1536: 96, 3200: 48, 100: 10, 102: 12}


def load_case(name):
    return json.loads((Path(__file__).parent / f"data/golden/{name}.json").read_text())


def small_case(name):
    """The same layout with a small transformer. Nobody has computed its expected rows."""
    case = load_case(name)
    del case["expected_rows"]
    for key, shape in weight_shapes(case).items():
        if "backbone" not in key:
            resized = 1 if len(shape) == 4 else len(shape)  # the backbone's 512 channels stay
            shape[:resized] = [SMALLER.get(size, size) for size in shape[:resized]]
    if config := case["json_files"].get("config.json"):
        config.update(dim_model=32, dim_feedforward=48, chunk_size=10)
    return case


def weight_shapes(case):
    return max(case["tensor_files"].values(), key=len)


def write_checkpoint(case, folder):
    folder.mkdir(parents=True)
    for name, content in case["json_files"].items():
        (folder / name).write_text(json.dumps(content))
    for name, shapes in case["tensor_files"].items():
        arrays = {key: _values(case["seed"], key, shape) for key, shape in shapes.items()}
        _WRITERS[Path(name).suffix](arrays, folder / name)
    return folder


def observation(case):
    """Joint positions, and for each camera an image made of coloured squares."""
    rows, columns = (pixels // 8 for pixels in case["image_size"])

    def image(camera):
        colours = np.clip(128 + 60 * _noise(case["seed"], camera, (rows, columns, 3)), 0, 255)
        return np.kron(colours.astype(np.uint8), np.ones((8, 8, 1), np.uint8))

    return _noise(case["seed"], "qpos", 14), {camera: image(camera) for camera in case["cameras"]}


def _noise(seed, name, shape):
    generator = np.random.RandomState(zlib.crc32(f"{seed}:{name}".encode()))
    return generator.standard_normal(shape).astype(np.float32)


def _values(seed, name, shape):
    """Noise at a scale that lets every layer show in the output."""
    noise = _noise(seed, name, shape)
    if name.endswith(("std", "running_var")):
        return abs(noise) + 0.5
    if len(shape) > 1:
        return noise if "embed" in name else noise / np.float32(math.sqrt(math.prod(shape[1:])))
    return 0.1 * noise + (1 if name.endswith("weight") else 0)


_WRITERS = {
    ".safetensors": save_file,
    ".pkl": lambda arrays, path: path.write_bytes(pickle.dumps(arrays, protocol=4)),
    ".ckpt": lambda arrays, path: torch.save(
        {name: torch.from_numpy(array) for name, array in arrays.items()}, path
    ),
}
