import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TICK

from aloha_act.control.chunk import Chunk
from aloha_act.control.ensemble import Ensemble
from aloha_act.control.settings import ControlSettings


def ensemble_of(*chunks, **settings):
    ensemble = Ensemble(ControlSettings(**settings), TICK)
    for chunk in chunks:
        ensemble.add(chunk)
    return ensemble


def constant(stamp, value, rows=100):
    return Chunk.at_rate(stamp, np.full((rows, 1), value), 50)


def ramp(stamp, rows=100):
    return Chunk.at_rate(stamp, np.arange(rows)[:, None], 50)


def test_the_oldest_chunk_weighs_most():
    ensemble = ensemble_of(*(constant(i * TICK, 0.1 * i) for i in range(3)))
    assert ensemble.propose(2 * TICK) == pytest.approx(0.09933, abs=5e-6)


@given(st.integers(0, 2**32), st.integers(1, 30), st.floats(-1, 1), st.sampled_from([0, 1.8e9]))
def test_one_chunk_per_tick_gives_the_papers_formula(seed, count, m, epoch):
    predictions = np.random.default_rng(seed).normal(size=(count, 30, 2))
    chunks = (Chunk.at_rate(epoch + i * TICK, rows, 50) for i, rows in enumerate(predictions))
    for_now = np.array([rows[count - 1 - i] for i, rows in enumerate(predictions)])
    expected = np.average(for_now, axis=0, weights=np.exp(-m * np.arange(count)))

    proposed = ensemble_of(*chunks, ensemble_coefficient=m).propose(epoch + (count - 1) * TICK)

    np.testing.assert_allclose(proposed, expected, atol=2e-4 if epoch else 1e-9)


def test_weights_follow_age_and_not_rank():
    ensemble = ensemble_of(constant(0, 1.0), constant(50 * TICK, 0.0))
    assert ensemble.propose(50 * TICK) == pytest.approx(np.exp(0.5) / (np.exp(0.5) + 1))


def test_an_exact_zero_is_a_prediction_like_any_other():
    ensemble = ensemble_of(constant(0, 0.0), constant(TICK, 1.0), ensemble_coefficient=0)
    assert ensemble.propose(TICK) == pytest.approx(0.5)


def test_rows_are_read_at_their_own_time_and_interpolated():
    assert ensemble_of(ramp(10.0)).propose(10.0 + 7.25 * TICK) == pytest.approx(7.25)


def test_a_chunk_counts_from_its_first_row_to_its_last():
    ensemble = ensemble_of(Chunk(0.0, np.array([0.1, 0.2]), np.array([[1.0], [2.0]])))
    proposed = [ensemble.propose(now) for now in (0.09, 0.1, 0.2, 0.21)]
    assert proposed == [None, pytest.approx(1), pytest.approx(2), None]


def test_a_long_chunk_expires_at_the_age_limit():
    ensemble = ensemble_of(ramp(0.0, rows=500))
    assert ensemble.propose(2.0) == pytest.approx(100)
    assert ensemble.propose(2.0 + TICK) is None


def test_a_single_row_stays_valid_briefly():
    ensemble = ensemble_of(constant(0.0, 3.0, rows=1))
    assert ensemble.propose(0.1) == pytest.approx(3.0)
    assert ensemble.propose(0.14) is None


def test_a_large_coefficient_does_not_overflow():
    ensemble = ensemble_of(constant(0, 1.0), constant(1.0, 0.0), ensemble_coefficient=10)
    assert ensemble.propose(1.9) == pytest.approx(1.0)
