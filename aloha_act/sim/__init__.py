"""The paper's two MuJoCo scenes, their stages of success, and a scripted operator."""

from importlib.util import find_spec

from aloha_act.errors import AlohaError
from aloha_act.sim.opengl import choose_backend

if not (find_spec("mujoco") and find_spec("gym_aloha")):
    raise AlohaError(
        "Simulation needs MuJoCo and the scenes of gym-aloha. "
        'Install the `sim` extra: run `pip install ".[sim]"` in the checkout.'
    )

choose_backend()  # MuJoCo reads the choice once, when it is first imported.
