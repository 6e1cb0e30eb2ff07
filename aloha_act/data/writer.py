"""Writing episodes in the stock compressed ALOHA layout, never over an existing file."""

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import h5py
import numpy as np

from aloha_act.data.episode import IMAGES, episode_files
from aloha_act.data.info import FORMAT_VERSION, GROUP, EpisodeInfo
from aloha_act.files import flush_to_disk, scratch_file


@dataclass(frozen=True)
class Recording:
    """An episode that is not yet on disk. Joint arrays have shape (T, J)."""

    info: EpisodeInfo
    sim: bool
    stamps: np.ndarray  # (T,) seconds
    qpos: np.ndarray
    qvel: np.ndarray
    action: np.ndarray
    frames: dict[str, list[bytes]]  # per camera, from `images.encode(..., swapped=True)`


def write_episode(folder: Path, recording: Recording) -> Path:
    """Save `recording` as the folder's next episode_N.hdf5, whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    with scratch_file(folder) as scratch:
        # Built in memory: HDF5 cannot close a file cleanly once a write has hit a full disk.
        with h5py.File(scratch.name, "w", driver="core", backing_store=False) as file:
            _fill(file, recording)
            file.flush()
            scratch.write_bytes(file.id.get_file_image())
        flush_to_disk(scratch)
        path = scratch.replace(_claim_next_name(folder))
    flush_to_disk(folder)
    return path


def _fill(file: h5py.File, recording: Recording) -> None:
    file.attrs.update(sim=recording.sim, compress=True)
    file["observations/qpos"] = recording.qpos.astype(np.float32)
    file["observations/qvel"] = recording.qvel.astype(np.float32)
    file["action"] = recording.action.astype(np.float32)

    cameras = sorted(recording.frames)  # the order in which h5py lists them
    lengths = np.array([[len(jpeg) for jpeg in recording.frames[name]] for name in cameras])
    file["compress_len"] = lengths.astype(np.float32)
    for name in cameras:
        padded = np.array(recording.frames[name], dtype=f"S{lengths.max()}")
        file[f"{IMAGES}/{name}"] = padded.view(np.uint8).reshape(len(padded), -1)

    group = file.create_group(GROUP)
    group.attrs.update(format_version=FORMAT_VERSION, info=recording.info.model_dump_json())
    group["stamps"] = recording.stamps


def _claim_next_name(folder: Path) -> Path:
    """Create an empty episode_N.hdf5 after the highest N, even if another writer is racing us."""
    taken = (re.fullmatch(r"episode_(\d+)", path.stem) for path in episode_files(folder))
    numbers = count(max((int(match[1]) for match in taken if match), default=-1) + 1)
    while True:
        path = folder / f"episode_{next(numbers)}.hdf5"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path
