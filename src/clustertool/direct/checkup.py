"""Check the config and the hosts, and name the fix for each fault."""

import contextlib
import os
import re
import shlex
import stat
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..config import secrets
from ..config.load import Config
from ..errors import Error, HostError, NoPython
from ..host.gpu.vendor import VENDORS
from ..queue import advice, definition
from ..queue.fleet import Fleet
from ..queue.job import Spec
from ..remote import calls, fanout
from ..remote.command import Command
from ..remote.session import Session
from ..slurm import plan
from ..slurm.submission import settle
from ..sync.mirror import some
from . import scripts

if TYPE_CHECKING:
    from ..host.calls.health import Health
    from ..host.state.schema import Notify

OK, NOTE, FAULT = "ok", "note", "fault"

_LEAST_DISK, _LEAST_SHM = 2e9, 1e9
_MOST_SKEW = 10.0
_NOTIFY_FIXES = {
    "url": 'Check the address. A host that needs a proxy takes https_proxy from "envs"',
    "command": "Run it there by hand, with a line of JSON on stdin, to see what it says",
    "email": 'Set up sendmail there, or name another program, as in "commands": {"all": {"sendmail": "msmtp"}}',
}
_PROBE = [
    "echo; echo ct-time $(date +%s)",
    *(
        f"{name} {flag} 2>/dev/null | grep -qi version && echo ct-has {name}"
        for name, flag in [("rsync", "--version"), ("screen", "-v")]
    ),
    "true",
]


class Finding(NamedTuple):
    """A fault harms jobs or secrets. A note does not."""

    check: str
    state: str
    text: str
    fix: str | None = None


def check_config(config: Config) -> Iterator[Finding]:
    if not config.files:
        yield Finding("config", NOTE, "there is no config, so jobs run on this machine", "Run `ct init`")
    for path in config.files:
        if secrets.is_in_config(path) and os.stat(path).st_mode & (stat.S_IRGRP | stat.S_IROTH):
            text = f"{path} holds a secret, and others can read it"
            yield Finding("secrets", FAULT, text, f"Run `chmod 600 {shlex.quote(path)}`")
        else:
            yield Finding("config", OK, path)
    keys = ("environment", "image", "python", "prepare", "prefix_command")
    if config.values.keys().isdisjoint(keys) and (file := config.folders and definition.usual_file(config.folders[-1])):
        fix = 'Add "environment": "auto" to the config, or submit with --environment auto'
        yield Finding("packages", NOTE, f"jobs use what the hosts have installed, and not {file}", fix)
    for problem, fix in config.mistakes:
        yield Finding("config", FAULT, problem, fix)


def check_hosts(fleet: Fleet, project: str, channels: "Notify | None" = None) -> Iterator[tuple[str, list[Finding]]]:
    """Each host sends a test by the `channels`."""

    def check(session: Session) -> list[Finding]:
        findings = list(_check_host(fleet, session, project))
        return findings + (list(_try_notifying(fleet.config, session, channels)) if channels else [])

    for session, findings in fanout.in_order(fleet.chosen(), check):
        assert not isinstance(findings, HostError)
        yield session.host.name, findings


def _check_host(fleet: Fleet, session: Session, project: str) -> Iterator[Finding]:
    host, said = session.host, bytearray()
    heard: list[float] = []

    def listen(stream: int, data: bytes) -> None:
        said.extend(data if stream == 1 else b"")
        if not heard and b"ct-time" in said:
            heard.append(time.time())

    script = scripts.at_home(fleet.config, host, _PROBE)
    outcome = Command(host, script, fleet.trace, listen, None, lambda: None).run(6 * host.timeout)
    if outcome.error:
        yield _fault("login", outcome.error)
        return
    yield Finding("login", OK, "no SSH is needed" if host.is_local else "works")
    yield from _judge_shell(bytes(said), outcome.chatter, heard[0] if heard else None, bool(host.target_dir))
    if host.target_dir:
        findings = list(_check_target(fleet.config, session))
        yield from findings
        yield from [] if any(one.state == FAULT for one in findings) else _try_sbatch(fleet.config, session)
        yield from _check_for_bugs(session)
        return
    try:
        facts = session.call(
            calls.health.measure, settings=fleet.config.job_settings(host), project=host.place_of(project)
        )
    except HostError as error:
        yield _fault("python" if isinstance(error, NoPython) else "disk", error.problem)
        return
    yield from judge_machine(facts)
    yield from _check_for_bugs(session)


def _try_notifying(config: Config, session: Session, channels: "Notify") -> Iterator[Finding]:
    if not session.has_answered:  # An earlier check has said why.
        return
    try:
        problems = session.call(calls.health.notify, channels, config.job_settings(session.host))
    except HostError as error:
        yield _fault("notify", error.problem)
        return
    for channel, problem in problems.items():
        if problem:
            yield Finding("notify", FAULT, f"no test went out by notify.{channel}: {problem}", _NOTIFY_FIXES[channel])
        else:
            yield Finding("notify", OK, f"sent a test by notify.{channel}")


def _check_for_bugs(session: Session) -> Iterator[Finding]:
    with contextlib.suppress(HostError):  # An earlier check has reported that.
        if session.has_answered and (bug := session.call(calls.health.latest_bug)):
            text, _, fix = bug.rpartition(". ")
            yield Finding("bugs", FAULT, text, fix)
        if session.has_answered:
            found = session.call(calls.report.status, {"scope": "recent"}, revive=False)
            for problem in found["problems"] if any("unreadable" in view for view in found["batches"]) else []:
                yield _fault("records", problem)
            for problem in session.call(calls.health.purged):
                yield Finding("purge", FAULT, problem, "Stop its waiting jobs, and submit them again")


def _check_target(config: Config, session: Session) -> Iterator[Finding]:
    host, target = session.host, config.slurm[session.host.name]
    settings, out_dir = config.job_settings(host), config.out_dir(host)
    try:
        found = session.call(calls.slurm.check, target_dir=f"{host.target_dir}/./", settings=settings, out_dir=out_dir)
    except HostError as error:
        yield _fault("python" if isinstance(error, NoPython) else "folder", error.problem)
        return
    for folder in found["closed"]:
        yield Finding("folder", FAULT, f"you cannot write to {folder}", 'Choose another "target_dir" or "out_dir"')
    if not found["closed"]:
        yield Finding("folder", OK, found["target_dir"])
    for module in target.get("modules", []):
        fix = 'Correct "modules" by what `module avail` lists there'
        yield (
            Finding("module", FAULT, f"{module} does not load", fix)
            if module in found["modules"]
            else Finding("module", OK, module)
        )
    try:
        site = session.call(calls.slurm.describe, wants_limits=False, settings=settings, out_dir=out_dir)
    except HostError as error:
        yield _fault("slurm", error.problem, "Check that `sinfo` works there")
        return
    if problem := plan.unknown_account(target, site):
        yield _fault("account", problem)
    elif target.get("account"):
        yield Finding(
            "account",
            OK if site["accounts"] else NOTE,
            target["account"] + ", which Slurm has no list to check against" * (not site["accounts"]),
        )
    if not site["nodes"]:
        yield Finding("partition", NOTE, "the site hides its nodes, so only sbatch can judge a job")
        return
    partitions, nodes = plan.partition_names(site["nodes"]), sorted({row["node"] for row in site["nodes"]})
    aliases = [*target.get("partition_map", {}), *filter(None, target.get("default_partition", "").split(","))]
    named = [name for alias in aliases for name in plan.real_partitions(target, alias.strip())]
    machines = [*target.get("machines", []), *(one for group in target.get("gpu_map", {}).values() for one in group)]
    for check, wanted, known in [("partition", named, partitions), ("machine", machines, nodes)]:
        if unknown := [name for name in dict.fromkeys(wanted) if name not in known]:
            yield Finding(
                check, FAULT, f"there is no {', '.join(unknown)}", f"In the config, use only: {', '.join(known[:40])}"
            )
        else:
            yield Finding(check, OK, some(known))


def _try_sbatch(config: Config, session: Session) -> Iterator[Finding]:
    name, settings = session.host.name, config.job_settings(session.host)
    remarks: list[str] = []
    try:
        site = session.call(calls.slurm.describe, settings=settings, out_dir="/", wants_limits=False)
        made = settle(session, settings, config.slurm[name], Spec({}, time_limit=60), [], site, remarks.append)
        if objection := session.call(calls.slurm.try_out, settings=settings, flags=[*made.record["flags"], "--time=1"]):
            raise Error(objection)
    except Error as error:
        problem = str(error).removeprefix(f"{name}: ").removesuffix(". Nothing was queued")
        yield Finding("sbatch", FAULT, problem, 'Check "template", "slurm_flags" and the defaults in the config')
    else:
        yield from [Finding("sbatch", NOTE, text) for text in remarks] or [Finding("sbatch", OK, "takes a default job")]


def _judge_shell(said: bytes, chatter: bytes, heard_at: float | None, is_login_node: bool) -> Iterator[Finding]:
    if chatter and not is_login_node:  # There ct starts a login shell, which is meant to greet.
        first = chatter.decode(errors="replace").strip().partition("\n")[0][:60]
        fix = "Put `[[ $- == *i* ]] || return` at the top of ~/.bashrc there, or the like for your shell"
        yield Finding("shell", NOTE, f'its start-up files print "{first}". ct copes, but scp and rsync do not', fix)
    elif not is_login_node:
        yield Finding("shell", OK, "quiet")
    stamp = re.search(rb"ct-time (\d+)", said)
    if stamp is None or heard_at is None:
        yield Finding(
            "shell", FAULT, "a command does not get to run", 'Check "prefix_command" and "envs" for an `exit`'
        )
        return
    skew = int(stamp[1]) + 0.5 - heard_at
    if abs(skew) > _MOST_SKEW:
        text = f"it is {abs(skew):,.0f} s {'ahead of' if skew > 0 else 'behind'} this machine's, which garbles times"
        yield Finding("clock", FAULT, text, "Turn on NTP where the clock is wrong: `sudo timedatectl set-ntp true`")
    else:
        yield Finding("clock", OK, f"within {_MOST_SKEW:g} s of this machine's")
    for name, use in [
        ("rsync", "With it, ct sends less of a large file that has changed its size"),
        ("screen", "`ct screen run` needs it"),
    ] * (not is_login_node):
        if f"ct-has {name}".encode() in said:
            yield Finding(name, OK, "installed")
        else:
            yield Finding(name, NOTE, f"not installed. {use}", f"Install it: `sudo apt install {name}`")


def judge_machine(facts: "Health") -> Iterator[Finding]:
    yield Finding("python", OK, facts["python"])
    if facts["gpu_error"]:
        yield _fault("driver", facts["gpu_error"])
    elif facts["gpus"]:
        yield Finding("driver", OK, f"{facts['gpus']} GPU{'s' * (facts['gpus'] > 1)}")
    else:
        maker = facts["gpu_maker"]
        likely = [one for one in VENDORS if maker in (None, one.NAME)]
        names, tools = " or ".join(one.NAME for one in likely), " or ".join(one.TOOL for one in likely)
        fix = f'Install the {names} driver, or put the folder of {tools} in "path"'
        state, text = (FAULT, f"it has an {maker} card") if maker else (NOTE, "only -g 0 jobs run there")
        yield Finding("driver", state, f"{tools} is missing or lists no GPU; {text}", fix)
    for path, free in facts["disks"].items():
        text = f"{_gigabytes(free)} free at {path}"
        is_short = free is not None and free < _LEAST_DISK
        fix = "Free space on that disk" + ', as with `ct clean`, or move "state_dir"' * (path == facts["state_dir"])
        yield Finding("disk", FAULT, text, fix) if is_short else Finding("disk", OK, text)
    text = f"{_gigabytes(facts['shm'])} free"
    if facts["shm"] is not None and facts["shm"] < _LEAST_SHM:
        fix = "Delete leftovers there, or enlarge it: `sudo mount -o remount,size=50% /dev/shm`, or Docker's --shm-size"
        yield Finding("/dev/shm", FAULT, f"{text}, too little for DataLoader workers", fix)
    else:
        yield Finding("/dev/shm", OK, text)
    yield from _judge_logind(facts)


def _judge_logind(facts: "Health") -> Iterator[Finding]:
    loses_memory = facts["removes_ipc"] and not facts["lingers"]
    if facts["logout_ends_jobs"]:
        yield _fault("logind", advice.on_logout(facts["lingers"]))
    if loses_memory:
        text = "RemoveIPC=yes empties your /dev/shm at your last logout, which kills DataLoaders"
        yield Finding(
            "logind", FAULT, text, "Run `loginctl enable-linger` there, or have RemoveIPC=no set in logind.conf"
        )
    if not facts["logout_ends_jobs"] and not loses_memory:
        yield Finding("logind", OK, "jobs outlive a logout" + ", with lingering on" * facts["lingers"])


def _fault(check: str, message: str, usual_fix: str | None = None) -> Finding:
    """From a message that names the cause first, and the fix in its later sentences."""
    text, *fix = re.split(r"\. (?=[A-Z`])(?![^(]*\))", message, maxsplit=1)
    return Finding(check, FAULT, text, fix[0] if fix else usual_fix)


def _gigabytes(count: int | None) -> str:
    return (
        "an unknown amount" if count is None else f"{count / 1e9:,.2f} GB" if count < 1e10 else f"{count / 1e9:,.0f} GB"
    )
