"""Being asked to stop: a signal sets a flag, and work ends at a point of its own choosing."""

import os
import signal
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopRequest:
    """Catches the signals while in a `with` block. With `follow_parent`, its death counts too."""

    def __init__(self, *, follow_parent: bool = False) -> None:
        self._parent = os.getppid() if follow_parent else None
        self._signalled = False
        self._handlers: dict[int, Any] = {}

    @property
    def requested(self) -> bool:
        return self._signalled or self._parent not in (None, os.getppid())

    def __enter__(self) -> "StopRequest":
        for number in SIGNALS:
            # `nohup` asks us to outlive the terminal.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                self._handlers[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _on_signal(self, *_: object) -> None:
        self._signalled = True
