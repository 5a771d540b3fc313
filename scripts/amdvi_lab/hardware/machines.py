# SPDX-License-Identifier: GPL-2.0-or-later
"""Running commands, as root, on this machine or on one that the system's `ssh` reaches."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from amdvi_lab.errors import LabError, LostTarget, TimedOut, UsageError
from amdvi_lab.target import Completed, Target
from amdvi_lab.text.messages import indented_tail

SSH_FAILED = 255
SSH_URL = re.compile(r"ssh://([^\s@/]+@)?(\w[\w.-]*|\[[\w:.%]+\])(:\d+)?/?")


class Machine(Target):
    """Once `folder` is set, commands run in it and find their programs there first."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder: str | None = None
        self._as_root: list[str] = []

    @abstractmethod
    def _host_command(self, argv: list[str]) -> list[str]: ...

    def command(self, argv: tuple[str, ...]) -> list[str]:
        """The command line on this host that runs `argv` on the machine."""
        script = 'PATH=$PATH:/usr/sbin:/sbin; exec "$@"'
        if self.folder:
            script = f'cd {shlex.quote(self.folder)} || exit; PATH="$PWD:$PATH"; {script}'
        return self._host_command([*self._as_root, "sh", "-c", script, "sh", *argv])

    def execute(self, argv: tuple[str, ...], stdin: bytes, timeout: float) -> Completed:
        try:
            done = subprocess.run(
                self.command(argv), input=stdin, capture_output=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            raise TimedOut(
                f"`{argv[0]}` was still running on {self.name} after {timeout:g} s"
            ) from None
        return Completed(argv, done.returncode, done.stdout, done.stderr)

    def has(self, capability: str) -> bool:
        return False

    def become_root(self) -> None:
        if self.run("id", "-u").text.strip() == "0":
            return
        self._as_root = ["sudo", "-n"]
        if self.run("true", check=False).status:
            raise LabError(f"{self.name}: it takes root there, or sudo without a password")


class LocalTarget(Machine):
    def _host_command(self, argv: list[str]) -> list[str]:
        return argv


class SshTarget(Machine):
    """All its commands share one connection, so that a password is asked for once."""

    def __init__(self, url: str, control_path: str) -> None:
        super().__init__(url)
        ssh = shlex.split(os.environ.get("AMDVI_LAB_SSH") or "ssh")
        if not shutil.which(ssh[0]):
            raise LabError(f"this host lacks {ssh[0]} (Debian: openssh-client)")
        options = {
            "ControlMaster": "auto",
            "ControlPath": control_path,
            "ControlPersist": 30,
            "ConnectTimeout": 20,
            "ServerAliveInterval": 5,
            "ServerAliveCountMax": 4,
        }
        self._ssh = [*ssh, "-T", *(f"-o{name}={value}" for name, value in options.items())]

    def _host_command(self, argv: list[str]) -> list[str]:
        return [*self._ssh, "--", self.name, shlex.join(argv)]

    def execute(self, argv: tuple[str, ...], stdin: bytes, timeout: float) -> Completed:
        result = super().execute(argv, stdin, timeout)
        if result.status == SSH_FAILED:
            said = indented_tail(result.stderr.decode(errors="replace"), 5)
            raise LostTarget(f"there is no connection to {self.name}", said)
        return result

    def hang_up(self) -> None:
        subprocess.run([*self._ssh, "-Oexit", "--", self.name], capture_output=True, check=False)


def check_url(url: str) -> None:
    if url != "local" and not SSH_URL.fullmatch(url):
        raise UsageError(f"--target takes ssh://[USER@]HOST[:PORT] or local, not '{url}'")


@contextmanager
def connect(url: str) -> Iterator[Machine]:
    check_url(url)
    if url == "local":
        yield LocalTarget("this machine")
        return

    # Not in TMPDIR, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="amdvi-lab-", dir="/tmp") as folder:
        target = SshTarget(url.rstrip("/"), f"{folder}/control")
        try:
            yield target
        finally:
            target.hang_up()
