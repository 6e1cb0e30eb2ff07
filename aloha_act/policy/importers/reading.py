"""Opening other tools' files without running anything that they contain."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from aloha_act.errors import AlohaError

COPY_AGAIN = "Copy the whole checkpoint folder again."
GIT_LFS_POINTER = b"version https://git-lfs"


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while parsing `path` into advice."""
    if not path.is_file():
        raise AlohaError(f"{path} is missing. {COPY_AGAIN}")
    with path.open("rb") as file:
        start = file.read(len(GIT_LFS_POINTER))
    if not start:
        raise AlohaError(f"{path} is empty. {COPY_AGAIN}")
    if start == GIT_LFS_POINTER:
        raise AlohaError(f"{path} is only a Git LFS pointer. Run `git lfs pull` in its folder.")
    try:
        yield
    except AlohaError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise AlohaError(
            f"{path} ({path.stat().st_size:,} bytes) is cut short or is not {kind}. {COPY_AGAIN}"
        ) from error


def refused_class(path: Path, name: str, allowed: str) -> AlohaError:
    return AlohaError(
        f"{path} holds a {name}, and loading that could run code. "
        f"Save the file again with only {allowed} in it."
    )


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def read_safetensors(path: Path) -> dict[str, Tensor]:
    with reading(path, "a safetensors file"):
        return load_file(path)


def read_state_dict(path: Path) -> dict[str, Tensor]:
    with reading(path, "a PyTorch file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch comments on files that it is about to refuse
        try:
            tensors = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:
            if refused := re.search(r"GLOBAL (\S+)", str(error)):
                raise refused_class(path, refused[1], "the policy's state_dict()") from error
            raise
    if not isinstance(tensors, dict) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in tensors.items()
    ):
        raise AlohaError(
            f"{path} holds something other than named tensors. "
            "Save the weights alone, with torch.save(policy.state_dict(), path)."
        )
    return tensors
