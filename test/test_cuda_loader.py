"""The loader that keeps a GPU fed, and the figures that show whether it does."""

from itertools import islice

import h5py
import numpy as np
import pytest
import torch
from cuda_support import CAMERAS, CHUNK, needs_cuda, random_batch, small_manifest, write_episodes
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from aloha_act import AlohaError, load_episode
from aloha_act.data.episode import IMAGES, Episode
from aloha_act.training import throughput
from aloha_act.training.frames import FrameReader
from aloha_act.training.recipe import Recipe
from aloha_act.training.run import train
from aloha_act.training.samples import Samples, shuffled

SMALLER = (24, 32)


@pytest.mark.parametrize("raw", [False, True], ids=["jpeg", "raw"])
@pytest.mark.parametrize(
    ("chunk_rows", "compression", "direct"),
    [(None, None, True), (1, None, True), (5, None, False), (1, "gzip", False)],
)
def test_every_layout_gives_the_episodes_frames(
    tmp_path, monkeypatch, raw, chunk_rows, compression, direct
):
    (episode,) = write_episodes(tmp_path, 1)
    pixels = np.stack(list(episode.frames("top")))
    with h5py.File(episode.path, "r+") as file:
        rows = pixels if raw else file[IMAGES]["top"][()]
        chunks = chunk_rows and (chunk_rows, *rows.shape[1:])
        file[IMAGES].create_dataset("new", data=rows, chunks=chunks, compression=compression)
    episode = load_episode(episode.path)
    expected = list(episode.frames("new", size=SMALLER))

    if direct:
        monkeypatch.delattr(Episode, "frames")
    reader = FrameReader(episode, "new", SMALLER)
    np.testing.assert_array_equal([reader.read(row) for row in range(len(episode))], expected)


def test_a_damaged_frame_is_named(tmp_path):
    (episode,) = write_episodes(tmp_path, 1)
    with h5py.File(episode.path, "r+") as file:
        file[IMAGES]["top"][5] = 0
    samples = Samples([episode], CAMERAS, SMALLER, CHUNK)
    with pytest.raises(AlohaError, match="frame 5 of camera top is damaged"):
        list(samples.batches([np.array([4, 5])]))


@pytest.mark.parametrize("pinned", [False, pytest.param(True, marks=needs_cuda)])
def test_batches_come_in_order_with_and_without_the_cache(tmp_path, pinned):
    samples = Samples(write_episodes(tmp_path), CAMERAS, SMALLER, CHUNK)
    row_sets = list(islice(shuffled(samples.rows, 5, seed=0), 30))
    decoded = list(samples.batches(row_sets, pinned=pinned))
    samples.cache_images()
    torch.testing.assert_close(decoded, [samples.batch(rows) for rows in row_sets], rtol=0, atol=0)
    assert not pinned or all(tensor.is_pinned() for tensor in decoded[0])


def test_waiting_is_told_apart_from_working(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(throughput.time, "perf_counter", lambda: clock[0])

    def slow_batches():
        for seed in range(3):
            clock[0] += 1
            yield random_batch(seed, 8)

    total = throughput.Throughput()
    with total.running():
        for _ in total.watch(slow_batches()):
            clock[0] += 3
    assert (total.samples_per_second, total.data_wait_seconds) == (2, 3)
    assert total.since(throughput.Throughput(8, 4, 1)) == throughput.Throughput(16, 8, 2)


def test_a_run_reports_its_speed(tmp_path):
    write_episodes(tmp_path / "data")
    recipe = Recipe(network=small_manifest("keypoints").network, steps=4)
    assert train(tmp_path / "data", tmp_path / "out", recipe).samples_per_second > 0
    tags = EventAccumulator(str(tmp_path / "out/tensorboard")).Reload().Tags()["scalars"]
    assert {"speed/samples_per_second", "speed/data_wait_share"} <= set(tags)
