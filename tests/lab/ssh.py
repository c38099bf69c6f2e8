"""Keys and configuration for ssh and sshd."""

from .tools import run, tool

PID_FILE = "/run/sshd.pid"

# A host sees its own service folder as /run/lab.
SSHD_CONFIG = f"""\
HostKey /run/lab/host_key
AuthorizedKeysFile /run/lab/authorized_keys
PidFile {PID_FILE}
StrictModes no
UsePAM no
PermitRootLogin no
PasswordAuthentication no
KbdInteractiveAuthentication no
AllowTcpForwarding yes
PrintMotd no
Banner /scratch/banner
AcceptEnv LANG LC_*
Subsystem sftp internal-sftp

Match User locked
    PasswordAuthentication yes
    PubkeyAuthentication no

Match User newcomer
    PasswordAuthentication yes
    AuthorizedKeysFile .ssh/authorized_keys
"""


def sshd_argv():
    return [tool("sshd"), "-D", "-f", "/run/lab/sshd_config", "-E", "/run/lab/sshd.log"]


def make_key(path):
    """Write a private key to `path` and return the public one."""
    run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path])
    return path.with_suffix(".pub").read_text()


def client_config(hosts, key, known_hosts):
    entries = "".join(
        f"Host {host.name}\n    HostName {host.address}\n    HostKeyAlias {host.name}\n" for host in hosts
    )
    return f"""\
{entries}
Host *
    User alice
    IdentityFile "{key}"
    IdentitiesOnly yes
    UserKnownHostsFile "{known_hosts}"
    StrictHostKeyChecking yes
"""


def known_hosts(hosts):
    return "".join(f"{host.name},{host.address} {host.public_key}" for host in hosts)
