"""The one exception for problems that a user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class AlohaError(Exception):
    """Bad input or a missing prerequisite. The text names the thing and the next step."""


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> AlohaError:
    """Answer an unknown name with the names that do exist."""
    names = list(known)
    guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, names, 1))
    choices = ", ".join(names) + (f", or {otherwise}" if otherwise else "")
    return AlohaError(f"There is no {kind} {name!r}.{guess} Choose from: {choices}.")
