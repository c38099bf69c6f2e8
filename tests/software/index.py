"""A package index that the tests fill themselves."""

import subprocess
import sys
import zipfile

from bench import until


def wheel(folder, name, version, needs=()):
    """Its module has a `VERSION`, and it installs a program of its name."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = '{version}'\ndef main():\n    print('{name} runs')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {one}\n" for one in needs),
        f"{name}-{version}.data/data/share/{name}/asset": "",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    (folder / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / name / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in (files | {f"{info}/RECORD": "".join(f"{one},,\n" for one in files)}).items():
            archive.writestr(path, text)


def serve(user, address):
    """On the laptop, until the lab is reset. At 127.0.0.1 no host reaches it."""
    folder = user.home / "index"
    wheel(folder, "alpha", "1.0", ["beta"])
    wheel(folder, "alpha", "2.0", ["beta"])
    wheel(folder, "beta", "1.0")
    words = [sys.executable, "-u", "-m", "http.server", "--bind", address, "--directory", folder, "8123"]
    with (user.home / "index.log").open("w") as log:
        user.server = subprocess.Popen(user.lab.laptop_argv(words), stdout=log, stderr=log)
    until(lambda: "Serving" in (user.home / "index.log").read_text())
    return f"http://{address}:8123"
