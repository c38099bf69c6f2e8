"""Put ct's host code on a test's hosts beforehand, compiled. That saves minutes over all tests."""

import os
import subprocess
import sys

from bench import PYTHON36
from clustertool.remote import bootstrap
from lab import accounts

# These begin on bare hosts, or change the host code there.
BARE = ("older/", "cluster/test_transport", "stored/", "sites/test_hosts", "test_lab")


class Warmer:
    def __init__(self, folder):
        self._folder = folder

    def __call__(self, home, path, is_alices):
        """`path` leads from `home` to the state folder."""
        template, owner = self._folder / str(is_alices), accounts.UIDS["alice"] if is_alices else os.getuid()
        if not template.exists():
            code = template / "code" / bootstrap.version() / "cthost"
            for name, text in bootstrap.files().items():
                (code / name).parent.mkdir(parents=True, exist_ok=True)
                (code / name).write_bytes(text)
            for python in filter(None, [sys.executable, is_alices and PYTHON36]):
                subprocess.run([python, "-m", "compileall", "-q", code], check=True)
            template.chmod(0o700)
            subprocess.run(["chown", "-R", f"{owner}:{owner if is_alices else os.getgid()}", template], check=True)
        for parent in reversed((home / path).relative_to(home).parents[:-1]):
            (home / parent).mkdir(exist_ok=True)
            os.chown(home / parent, owner, -1)
        subprocess.run(["cp", "-al", template, home / path], check=True)
