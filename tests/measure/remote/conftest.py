"""Stand-ins for other machines, all on this one: an sshd and a one-node Slurm on loopback, qemu and Wine."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from measure.remote.wine import FOLDER as WINE_FOLDER
from measure.remote.wine import Wine


def unavailable(cause):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(cause)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def serving(commands, probe, log, env=None):
    """Runs servers, once the `probe` command shows that they work."""
    with log.open("w") as messages:
        servers = [subprocess.Popen(command, stdout=messages, stderr=messages, env=env) for command in commands]
    try:
        for _ in range(300):
            if any(server.poll() is not None for server in servers):
                break
            if subprocess.run(probe, capture_output=True, env=env, timeout=60).returncode == 0:
                yield
                return
            time.sleep(0.1)
        unavailable(f"{commands} did not start:\n{log.read_text()[-2000:]}")
    finally:
        for server in servers:
            server.kill()
            server.wait()


def fetch(script, what):
    fetched = subprocess.run([Path(__file__).with_name(script)], stdout=subprocess.PIPE, text=True)
    if fetched.returncode:
        unavailable(f"{what} cannot be fetched")
    return Path(fetched.stdout)


@pytest.fixture(scope="session")
def tools():
    return fetch("fetch.sh", "qemu and OpenSSH")


@pytest.fixture(scope="session")
def ssh(tools, tmp_path_factory):
    """The start of a shell command that runs the rest on "the board", which prints a banner."""
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for key in ("host", "user"):
        subprocess.run([tools / "bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "StrictModes no\nPidFile none\nPasswordAuthentication no\nPerSourcePenalties no\n"
        'ForceCommand echo "Welcome to the board"; eval "exec $SSH_ORIGINAL_COMMAND"\n'
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    sshd = [tools / "bin/sshd", "-D", "-e", "-f", folder / "sshd_config"]
    if os.getuid() == 0:
        # As root it wants a user and an empty folder of its own, which only it gets to see.
        (folder / "passwd").write_text("root:*:0:0::/:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n")
        prepare = (
            'mount --bind "$0" /etc/passwd && mount -t tmpfs -o mode=755 none /var && mkdir /var/empty && exec "$@"'
        )
        sshd = ["unshare", "--mount", "sh", "-c", prepare, folder / "passwd", *sshd]
    client = [f"{tools}/bin/ssh", "-F", "none", "-p", str(port), "-i", f"{folder}/user", "-o", "BatchMode=yes"]
    client += ["-o", f"UserKnownHostsFile={folder}/known_hosts", "127.0.0.1"]
    with serving([sshd], [*client, "true"], folder / "log"):
        yield shlex.join(client)


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    """The environment in which srun and squeue reach the cluster. conda-forge's Slurm cannot load its own plugins."""
    if not Path("/usr/sbin/slurmd").exists() or not Path("/usr/sbin/slurmctld").exists():
        unavailable("the system has no slurmctld and slurmd")
    folder, host, user = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0], getpass.getuser()
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": user,
        "SlurmdUser": user,
        "AuthType": "auth/none",
        "CredType": "cred/none",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/affinity",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "MailProg": "/bin/true",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs={os.cpu_count()}",
        "PartitionName": f"all Nodes={host} Default=YES State=UP",
    }
    (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    env = {**os.environ, "SLURM_CONF": str(folder / "slurm.conf")}
    daemons = [["/usr/sbin/slurmctld", "-D", "-c"], ["/usr/sbin/slurmd", "-D"]]
    with serving(daemons, ["sh", "-c", "sinfo --noheader --format=%T | grep -qx idle"], folder / "log", env):
        yield env


@pytest.fixture(scope="session")
def arm_worker(tools, tune_program, tmp_path_factory):
    """The command for an emulated board with the given core."""
    folder = tmp_path_factory.mktemp("arm")
    subprocess.run([tune_program, "worker", "--target", "cortex-a53", "-o", folder / "worker"], check=True)
    return lambda core: shlex.join([f"{tools}/bin/qemu-execve-aarch64", "-cpu", core, f"{folder}/worker"])


@pytest.fixture(scope="session")
def wine(root, tmp_path_factory):
    if not (WINE_FOLDER / "wine64").exists():
        unavailable("the system has no wine64")
    python = fetch("fetch_windows_python.sh", "Python for Windows")
    prefix = tmp_path_factory.mktemp("wine")
    with Wine(prefix, python, root / "python").booted() as booted:
        yield booted
    shutil.rmtree(prefix, ignore_errors=True)  # It takes 700 MB, and pytest keeps its last runs' folders.


@pytest.fixture(scope="session")
def windows_worker(tune_program, tmp_path_factory):
    program = tmp_path_factory.mktemp("windows") / "tune-worker.exe"
    subprocess.run([tune_program, "worker", "-o", program], check=True)
    return program
