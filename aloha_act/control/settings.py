"""The settings of the gate, the guard and the policy's schedule."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from aloha_act.files import Settings

# Two stamps of the same tick can differ by rounding: float seconds since 1970 resolve 0.2 µs.
SAME_TIME_S = 1e-5


class ControlSettings(Settings):
    # m in a chunk's weight, exp(m · its age in ticks). Positive favours old chunks.
    ensemble_coefficient: float = Field(0.01, ge=-10, le=10)
    # A chunk is refused if its observation is older than this on arrival.
    max_chunk_age_s: PositiveFloat = 0.5
    # An admitted chunk is followed until its observation is this old.
    max_action_age_s: PositiveFloat = 2.0
    # With no action to follow, the arms hold at once. After this long, that is a fault.
    policy_timeout_s: PositiveFloat = 1.0
    # Silence for this long from leaders, followers, controller or aggregator is a fault.
    input_timeout_s: PositiveFloat = 0.1
    # Teleoperation starts only with each leader's arm joints this close to its follower's.
    max_leader_gap_rad: PositiveFloat = 0.2
    # How often the policy looks and predicts, at most.
    policy_rate_hz: PositiveFloat = 10.0
    # The policy does not predict from a camera frame older than this.
    max_image_age_s: PositiveFloat = 0.2
    # In simulation, a chunk arrives this long after its observation, and at least one tick after.
    inference_delay_s: NonNegativeFloat = 0.02
