"""The job of `ct jupyter`. Other users of the host can see an argument list, so the token is made in here."""

import atexit
import importlib
import json
import os
import shutil
import socket
import sys
import tempfile
import threading
import time

_SERVERS = [
    ("jupyterlab.labapp", "LabApp"),
    ("notebook.app", "JupyterNotebookApp"),
    ("jupyter_server.serverapp", "ServerApp"),
]


def main() -> None:
    # A kernel's output over TCP is open to anyone. Its sockets need a short path.
    os.environ["JUPYTER_RUNTIME_DIR"] = tempfile.mkdtemp(prefix="ct-", dir="/tmp")
    atexit.register(shutil.rmtree, os.environ["JUPYTER_RUNTIME_DIR"], True)
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        port, token = holder.getsockname()[1], os.urandom(24).hex()
    own = ["ip=127.0.0.1", f"port={port}", "port_retries=0", "open_browser=False", "allow_root=True", "base_url=/"]
    words = [f"--ServerApp.{one}" for one in own] + [
        f"--IdentityProvider.token=t{token}",
        "--KernelManager.transport=ipc",
    ]
    for module, name in _SERVERS:
        try:
            server = getattr(importlib.import_module(module), name)
        except ImportError:
            continue
        threading.Thread(target=_announce, args=(port, "t" + token), daemon=True).start()
        sys.argv[1:] = words
        sys.exit(server.launch_instance())
    sys.exit(f"ct: {sys.executable} has no Jupyter. Install jupyterlab for it, or list that in your --environment")


def _announce(port: int, token: str) -> None:
    while True:
        with socket.socket() as caller:
            if not caller.connect_ex(("127.0.0.1", port)):
                break
        time.sleep(0.05)
    path = os.path.join(os.environ["CT_OUTPUT_DIR"], "notebook.json")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump({"format": 1, "port": port, "token": token, "attempt": int(os.environ["CT_ATTEMPT"])}, file)


if __name__ == "__main__":
    main()
