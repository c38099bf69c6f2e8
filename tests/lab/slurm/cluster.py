"""The Slurm lab as a whole."""

import os
import signal

from .. import accounts, folders
from ..cluster import Lab
from ..host import Host
from . import cgroups, config
from .calls import CLIENTS, Calls
from .database import Database
from .login import Login
from .node import Node

FINAL_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,TO"


class PlainHost(Host):
    """A host outside the cluster, which lacks Slurm's clients although the machine has them."""

    def _layout(self):
        return super()._layout() | {"hidden": CLIENTS}


class SlurmLab(Lab):
    """A login node, the compute nodes `big` and `small`, the plain host `gpu1` and, for accounting, `db`."""

    def __init__(self, accounting=False):
        super().__init__(["login", *config.NODES, "gpu1", *(["db"] if accounting else [])])
        self.accounting = accounting
        self._calls = None
        self._settings = {}

    def start(self):
        cgroups.sweep()
        super().start()
        try:
            self._renew_config()
            if self.accounting:
                self["db"].start_accounting()
            self._start_slurm()
            if self.accounting:
                # Only now has the controller entered GPUs as a resource, whose id slurmdbd keeps in memory.
                self["db"].save_tables()
        except BaseException:
            self.close()
            raise
        return self

    def reset(self):
        """Slurm starts afresh too: no jobs and no history, ids from 1, and its first settings and limits."""
        super().reset()
        self._renew_config()
        if self.accounting:
            self["db"].restore_tables()
        self._start_slurm()

    def admin(self, shell_text, check=True):
        """Run bash as root on the login node. Root's calls are not counted."""
        return self["login"].run(shell_text, "root", check)

    def calls(self, name):
        """How many times users have run a Slurm client since the last reset, on any host."""
        if name not in CLIENTS:
            raise ValueError(f"not a Slurm client: {name}")
        return sum(call.name == name for call in self.call_log())

    def call_log(self):
        """Each such call in order, with its name, arguments, user, host and time."""
        return self._calls.log()

    def stall_controller(self):
        """Requests time out, and are carried out after `resume_controller`."""
        self["login"].signal_controller(signal.SIGSTOP)

    def resume_controller(self):
        self["login"].signal_controller(signal.SIGCONT)

    def stop_controller(self):
        """Jobs run on, and the controller knows them again after `start_controller`."""
        self["login"].stop_controller()

    def start_controller(self):
        self["login"].start_controller()
        # This makes the nodes report at once. Until they have, they are "unknown" and start no job.
        self.admin("scontrol reconfigure")

    def fail_node(self, name):
        """Kill everything on a compute node and mark it down."""
        self[name].kill_everything()
        self.admin(f"scontrol update NodeName={name} State=DOWN Reason=failed")

    def set_config(self, **settings):
        """Change slurm.conf, where None removes a setting. Jobs are kept."""
        self._settings |= settings
        self._write_config()
        # The controller goes on with some old values, such as the greatest size of an array, until it restarts.
        self.stop_controller()
        self.start_controller()

    def limit_submits(self, count):
        """Set MaxSubmitJobsPerUser on the default QOS."""
        if not self.accounting:
            raise RuntimeError("Limits need accounting.")
        self.admin(f"sacctmgr -i modify qos normal set MaxSubmitJobsPerUser={count}")

    def forget_jobs(self):
        """Have the controller drop the jobs that have ended, as after MinJobAge. It looks only every 10 s."""
        age = self._settings.get("MinJobAge")
        self._reconfigure(MinJobAge=1)
        self["login"].wait_until(lambda: not self.admin(f"squeue -ah -t {FINAL_STATES}").stdout, "the purge of jobs")
        self._reconfigure(MinJobAge=age)

    def _make_hosts(self, network):
        self._calls = Calls(self._folder / "clients")
        folders.write_files(self._folder / "slurm", {"munge.key": os.urandom(32).hex()})
        (self._folder / "slurm" / "munge.key").chmod(0o600)
        return [self._make_host(name, network) for name in self._names]

    def _make_host(self, name, network):
        if name == "gpu1":
            return PlainHost(name, self._folder, network, self._gpu_count)
        kind = {"login": Login, "db": Database}.get(name, Node)
        return kind(name, self._folder, network, self._calls)

    def _renew_shared_folders(self):
        super()._renew_shared_folders()
        for user in accounts.USERS:
            folders.renew(self.scratch / user, accounts.UIDS[user])
        self._calls.reset()

    def _renew_config(self):
        self._settings = config.SETTINGS | (config.ACCOUNTING if self.accounting else {})
        self._write_config()

    def _reconfigure(self, **settings):
        self._settings |= settings
        self._write_config()
        self.admin("scontrol reconfigure")

    def _write_config(self):
        folders.write_files(self._folder / "slurm", config.files(self._settings))

    def _start_slurm(self):
        login, nodes = self["login"], [self[name] for name in config.NODES]
        for host in (login, *nodes):
            host.clear_slurm()
        # A slurmd that finds no controller waits a second before it tries again.
        login.start_controller()
        for node in nodes:
            node.start_slurmd()
        for node in nodes:
            node.wait_until(lambda name=node.name: self._state(name) == "idle", "Slurm to call the node idle")

    def _state(self, node):
        return self.admin(f"sinfo -h -p main -n {node} -o %T", check=False).stdout.strip()
