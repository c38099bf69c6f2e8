"""Answer the laptop's calls, one at a time, until it hangs up."""

import gc
import importlib
import os
from typing import BinaryIO

from . import pulse, records, wire
from .desk import Desk
from .records import Record, Refusal


def serve(root: str, host: str, mark: bytes, source: BinaryIO, sink: BinaryIO) -> None:
    """A call named `intake.stage` runs the function `stage` of calls/intake.py."""

    def send(message: Record, payload: bytes = b"") -> None:
        sink.write(wire.pack(mark, message, payload))
        sink.flush()

    gc.set_threshold(100_000)  # A large sweep is many small objects and hardly a cycle.
    pulse.listen(lambda: send({"beat": True}))
    try:
        desk = Desk(root, host, mark.decode())
    except (OSError, Refusal) as error:
        send(_failure(error))
        return
    try:
        send({"result": {"folder": desk.folder.id, "machine": desk.me, "root": root}})
        for call, payload in iter(lambda: wire.receive(source), None):
            desk.payload = payload
            try:
                module, function = call["call"].split(".")
                result = getattr(importlib.import_module(f"{__package__}.calls.{module}"), function)(
                    desk, **call["with"]
                )
            except Exception as error:
                send(_failure(error))
            else:
                data = result.pop("payload", b"") if result else b""
                send({"result": result or {}}, data)
                if desk.afterwards:
                    desk.afterwards()
                    return
    except BrokenPipeError:
        pass
    finally:
        desk.receiver.drafts.abandon()


def _failure(error: Exception) -> Record:
    if isinstance(error, OSError):
        return {"error": records.explain(error)}
    if isinstance(error, Refusal):
        return {"error": str(error)}
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return {"error": f"a bug in ct: {error!r} at {os.path.basename(place.filename)}:{place.lineno}. Please report it"}
