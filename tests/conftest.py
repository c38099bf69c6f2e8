import os
import shutil
import signal

import pytest
from hypothesis import settings

from bench import Researcher, Site
from lab import Lab, why_unavailable
from warm import BARE, Warmer

settings.register_profile("quick", max_examples=100, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# A suite that was started in the background inherits an ignored Ctrl-C, and would pass that on to ct.
signal.signal(signal.SIGINT, signal.default_int_handler)

# OpenSSH's default key exchange is most of a login's cost. The benchmarks keep it.
Lab.ssh_options = "KexAlgorithms curve25519-sha256\n"

pytest_plugins = ["slurm_fixtures"]

STATE = ".local/state/clustertool"
STRICT = bool(os.environ.get("CT_TEST_EVERYTHING"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if STRICT and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"CT_TEST_EVERYTHING is set, but this test would be left out: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    reasons = [report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])]
    for reason in dict.fromkeys(reasons):
        terminalreporter.write_line(f"Left out {reasons.count(reason)} test(s): {reason}", yellow=True)


@pytest.fixture(scope="session")
def whole_lab():
    if reason := why_unavailable():
        pytest.skip(f"the SSH test cluster cannot run here. {reason}")
    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(whole_lab):
    whole_lab.reset()
    return whole_lab


@pytest.fixture(scope="session")
def warmer(tmp_path_factory):
    return Warmer(tmp_path_factory.mktemp("code"))


@pytest.fixture
def warm(request, warmer):
    is_bare = request.node.nodeid.removeprefix("tests/").startswith(BARE) or request.node.get_closest_marker("bare")
    return (lambda *_: None) if is_bare else warmer


@pytest.fixture
def alice(lab, tmp_path, warm):
    """A researcher with three hosts of two GPUs each."""
    for host in lab:
        warm(host.home(), STATE, True)
    return Researcher(tmp_path / "alice", lab, hosts=["gpu1", "gpu2", "gpu3"])


def pytest_generate_tests(metafunc):
    """Both transports for every test would take too long, so only those marked `everywhere` get both."""
    if "site" in metafunc.fixturenames:
        is_everywhere = metafunc.definition.get_closest_marker("everywhere") or metafunc.config.getoption("everywhere")
        usual = "localhost" if why_unavailable() and not STRICT else "ssh"
        metafunc.parametrize("site", ["localhost", "ssh"] if is_everywhere else [usual], indirect=True)


def pytest_addoption(parser):
    parser.addoption("--everywhere", action="store_true", help="run every test of one host on both transports")


@pytest.fixture
def site(request, tmp_path, warm):
    """A researcher with one host of two GPUs. Over SSH, the host code runs on Python 3.6 if there is one."""
    site = Site(tmp_path, request.getfixturevalue("lab") if request.param == "ssh" else None)
    warm(site.host_home, STATE, bool(site.host))
    yield site
    site.close()


@pytest.fixture
def local(tmp_path, warm):
    """The same on localhost alone, for what no transport can change."""
    site = Site(tmp_path, None)
    warm(site.host_home, STATE, False)
    yield site
    site.close()


@pytest.fixture
def program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"{name} is not installed")

    return find
