"""A session that has been joined to something on its host, and now carries plain bytes."""

import contextlib
import os
import select
from collections.abc import Callable

from ..host.debug.console import write_all
from .link import Link


class Stream:
    def __init__(self, link: Link, received: bytes) -> None:
        self._link, self._received = link, received
        self._sink, self._source = link.descriptors()

    def send(self, data: bytes) -> bool:
        """False if there was nothing to send."""
        with contextlib.suppress(OSError):  # `pump` will see the end.
            write_all(self._sink, data)
        return bool(data)

    def pump(
        self,
        source: int | None,
        take: Callable[[bytes], None],
        give: Callable[[bytes], bool],
        between: Callable[[], None] = lambda: None,
    ) -> None:
        """Until the host's side ends, or `give`, which gets what `source` has and at its end nothing, returns false."""
        received, self._received = self._received, b""
        if received:
            take(received)
        with contextlib.suppress(OSError):
            while True:
                between()
                ready = select.select([self._source, *([] if source is None else [source])], [], [], 0.1)[0]
                if self._source in ready:
                    if not (data := os.read(self._source, 1 << 15)):
                        return
                    take(data)
                if source is not None and source in ready:
                    if not give(data := os.read(source, 1 << 15)):
                        return
                    source = source if data else None
                if not ready and not self._link.is_open:  # A lasting ssh master may hold the pipe open.
                    return
