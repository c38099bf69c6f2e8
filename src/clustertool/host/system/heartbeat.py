"""Signs of life. Slow work calls `beat`, so that the laptop can tell a busy host from a stuck one."""

import time
from typing import Callable, Optional

_INTERVAL = 0.5
_listener: Optional[Callable[[], None]] = None
_last = 0.0


def listen(listener: Callable[[], None]) -> None:
    global _listener
    _listener = listener


def beat() -> None:
    global _last
    if _listener and time.monotonic() - _last > _INTERVAL:
        _last = time.monotonic()
        _listener()
