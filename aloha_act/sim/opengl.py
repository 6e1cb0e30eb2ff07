"""Choosing an OpenGL backend that needs no display."""

import ctypes
import os
import sys

INSTALL_HINT = (
    "Install headless OpenGL. On Debian and Ubuntu: "
    "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 libgl1"
)
_LIBRARIES = {"egl": "libEGL.so.1", "osmesa": "libOSMesa.so.8"}


def choose_backend() -> None:
    """Set MUJOCO_GL, unless the user has. With no backend, physics still works."""
    if sys.platform == "linux" and "MUJOCO_GL" not in os.environ:
        found = (backend for backend, library in _LIBRARIES.items() if _loads(library))
        os.environ["MUJOCO_GL"] = next(found, "disable")


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
