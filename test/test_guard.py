import numpy as np
import pytest
from support import START, TICK

from aloha_act.control.guard import Guard
from aloha_act.control.settings import ControlSettings

NEARBY = START + 0.01


@pytest.fixture
def guard(robot):
    return Guard(robot, ControlSettings(), START)


def token(guard):
    return guard.tick(1.0).token


@pytest.mark.parametrize("age", [0, 0.1])
def test_fresh_targets_with_the_token_are_obeyed(guard, age):
    assert guard.command(NEARBY, token(guard), 1.0 - age, 1.0)
    assert (guard.sent == NEARBY).all()


@pytest.mark.parametrize(
    "wrong",
    [
        {"token": "from a bag"},
        {"stamp": 0.89},
        {"stamp": 1.11},
        {"stamp": np.nan},
        {"targets": np.full(14, np.nan)},
        {"targets": NEARBY[:7]},
    ],
)
def test_anything_else_moves_nothing(guard, wrong):
    command = {"targets": NEARBY, "token": token(guard), "stamp": 1.0, "now": 1.0}
    assert not guard.command(**command | wrong)
    assert (guard.sent == START).all()


def test_a_target_that_was_overtaken_is_ignored(guard):
    guard.command(NEARBY, token(guard), 1.0, 1.0)
    assert not guard.command(START, token(guard), 0.98, 1.02)


def test_it_clamps_on_its_own(guard):
    guard.command(START + 1, token(guard), 1.0, 1.0)
    assert guard.sent == pytest.approx(START + 3.14 * TICK)


def test_silence_stops_it_and_keeps_the_targets(guard):
    old = token(guard)
    guard.command(NEARBY, old, 1.0, 1.0)
    assert guard.tick(1.1).stopped is None
    assert guard.tick(1.12).stopped == "the aggregator went silent"
    assert not guard.command(START, old, 1.12, 1.12)
    assert (guard.sent == NEARBY).all()


def test_a_stop_lasts_until_it_is_enabled_with_a_new_token(guard):
    old = token(guard)
    guard.stop("estop")
    guard.restart_at(START)
    assert not guard.command(NEARBY, token(guard), 1.0, 1.0)
    guard.enable()
    assert not guard.command(NEARBY, old, 1.0, 1.0)
    assert guard.command(NEARBY, token(guard), 1.0, 1.0)
