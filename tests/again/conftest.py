import pytest

TRAIN = """import os, sys
os.system("./job.sh")
print("words", *sys.argv[1:], os.environ.get("MODE", "-"), open("note.txt").read())
sys.exit(any(word in sys.argv for word in open("bad.txt").read().split()))
"""


@pytest.fixture
def equip():
    def equip(user, bad=""):
        user.write("train.py", TRAIN)
        user.write("note.txt", "first")
        user.write("bad.txt", bad)
        user.said = lambda job, *flags: user.ct("logs", job, *flags).stdout.split("words ")[-1].splitlines()[0]
        user.grid = lambda *flags: user.ct("sweep", *flags, "python3", "train.py").stdout.strip()
        return user

    return equip
