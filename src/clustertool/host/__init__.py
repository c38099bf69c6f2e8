"""The code that runs on the hosts: Python 3.6, its standard library, and relative imports only."""

import gc
import os

# On a host, this package lies in a folder that is named after its checksum.
VERSION = os.path.basename(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def _check_bytecode_writes(loader: type) -> None:
    """Python takes a short write for a whole one. A .pyc cut off by a full disk would then fail every later import."""
    write = vars(loader)["set_data"]

    def set_data(self: object, path: str, data: bytes, **options: object) -> None:
        write(self, path, data, **options)
        try:
            if os.path.getsize(path) != len(data):
                os.unlink(path)
        except OSError:
            return

    loader.set_data = set_data  # type: ignore[attr-defined]


if __name__ == "cthost":
    gc.set_threshold(100_000)  # Imports, and a large sweep, are many small objects and hardly a cycle.
    _check_bytecode_writes(type(globals()["__loader__"]))
