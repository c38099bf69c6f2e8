"""Answer the laptop's calls, one at a time, until it hangs up."""

import importlib
import os
from typing import BinaryIO

from .calls.context import Context
from .state import records
from .state.records import Refusal
from .system import heartbeat, wire


def serve(root: str, host: str, mark: bytes, source: BinaryIO, sink: BinaryIO) -> None:
    """A call named `intake.stage` runs the function `stage` of calls/intake.py."""

    def send(message: "wire.Answer", payload: bytes = b"", may_compress: bool = False) -> None:
        sink.write(wire.pack(mark, message, payload, may_compress))
        sink.flush()

    heartbeat.listen(lambda: send({"beat": True}))
    try:
        context = Context(root, host, mark.decode())
    except (OSError, Refusal) as error:
        send(_failure(error))
        return
    try:
        hello: wire.Hello = {"folder": context.folder.id, "machine": context.me, "root": root}
        send({"result": hello})
        for call, payload in iter(lambda: wire.receive(source), None):
            try:
                module, name = call["call"].split(".")
                function = getattr(importlib.import_module(f"{__package__}.calls.{module}"), name)
                keywords = dict(call["with"], payload=payload) if "payload" in call["with"] else call["with"]
                result = function(context, *call["on"], **keywords)
            except Exception as error:
                send(_failure(error))
            else:
                if isinstance(result, dict) and "payload" in result:
                    send({"result": dict(result, payload=None)}, result["payload"], call["is_far"])
                else:
                    send({"result": result}, b"", call["is_far"])
                if context.afterwards:
                    context.afterwards()
                    return
    except BrokenPipeError:
        pass
    finally:
        context.receiver.drafts.leave()


def _failure(error: Exception) -> "wire.Answer":
    if isinstance(error, OSError):
        return {"error": records.explain(error)}
    if isinstance(error, Refusal):
        return {"error": str(error)}
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return {"error": f"a bug in ct: {error!r} at {os.path.basename(place.filename)}:{place.lineno}. Please report it"}
