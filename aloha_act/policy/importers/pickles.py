"""Reading vectors from a pickle of NumPy arrays.

NumPy's own constructors trust their arguments, so the names on the allow-list lead to inert
stand-ins, and only plain numbers are rebuilt from what those collect.
"""

import pickle
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aloha_act.errors import AlohaError
from aloha_act.policy.importers.reading import reading, refused_class


class _StandIn:
    """Remembers how pickle meant to build a NumPy object."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


ALLOWED = {
    "numpy.ndarray": _StandIn,
    "numpy.dtype": _StandIn,
    **{
        f"numpy.{core}.{name}": _StandIn
        for core in ("core", "_core")  # NumPy 1 and 2
        for name in ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")
    },
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _encoding: text.encode("latin-1"),  # bytes, in protocol 2
}


def read_vectors(path: Path, names: Sequence[str]) -> dict[str, list[float]]:
    """The named entries of a pickled dict, flattened."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (qualified := f"{module}.{name}") not in ALLOWED:
                raise refused_class(path, qualified, "NumPy arrays")
            return ALLOWED[qualified]

    with reading(path, "a pickled dict of NumPy arrays"), path.open("rb") as file:
        entries = dict(Unpickler(file).load())
        if missing := [name for name in names if name not in entries]:
            raise AlohaError(
                f"{path} has no {', '.join(missing)}. Use the file that training wrote."
            )
        return {name: _numbers(entries[name]) for name in names}


def _numbers(entry: Any) -> list[float]:
    if not isinstance(entry, _StandIn):
        return [float(value) for value in entry]
    if entry.state:
        _version, _shape, dtype, _fortran_order, data = entry.state
    else:  # protocol 5
        data, dtype, *_layout = entry.arguments
    byte_order, code = dtype.state[1], dtype.arguments[0]
    return [float(value) for value in np.frombuffer(data, f"{byte_order}{code}")]
