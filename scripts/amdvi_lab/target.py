# SPDX-License-Identifier: GPL-2.0-or-later
"""A machine that tests run commands on."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.text.escaping import printable_lines

DEFAULT_TIMEOUT = 120.0

# `put` sends a file in pieces of this size, so that it need not fit in the host's memory.
PUT_BYTES = 64 << 20


@dataclass(frozen=True)
class Completed:
    argv: tuple[str, ...]
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


class CommandFailed(AssertionError):
    def __init__(self, result: Completed) -> None:
        output = printable_lines(result.text + result.stderr.decode(errors="replace"))
        super().__init__(f"`{shlex.join(result.argv)}` exited with {result.status}\n{output}")
        self.result = result


class Target(ABC):
    device: str | None = None  # the PCI address of the borrowed drive, while it is borrowed

    @abstractmethod
    def execute(self, argv: tuple[str, ...], stdin: bytes, timeout: float) -> Completed: ...

    @abstractmethod
    def has(self, capability: str) -> bool:
        """Whether the target has that device. "model" stands for our emulated IOMMU."""

    def run(
        self,
        *argv: str,
        stdin: bytes = b"",
        check: bool = True,
        timeout: float = DEFAULT_TIMEOUT,
        user: str | int | None = None,
    ) -> Completed:
        """Run a command as root, or as `user`: a name or an ID from the target's /etc/passwd.

        Every guest has the ordinary user "user".
        """
        if user is not None:
            argv = ("run-as", str(user), *argv)
        result = self.execute(argv, stdin, timeout)
        if check and result.status:
            raise CommandFailed(result)
        return result

    def shell(
        self, script: str, timeout: float = DEFAULT_TIMEOUT, user: str | int | None = None
    ) -> str:
        """Run a script that must succeed at every step, and return its output."""
        return self.run("sh", "-ec", script, timeout=timeout, user=user).text

    def put(self, local: Path, remote: str) -> None:
        mode = f"{local.stat().st_mode & 0o777:o}"
        with local.open("rb") as file:
            self.run("sh", "-c", 'cat >"$1"', "put", remote, stdin=file.read(PUT_BYTES))
            while piece := file.read(PUT_BYTES):
                self.run("sh", "-c", 'cat >>"$1"', "put", remote, stdin=piece)
        self.run("chmod", mode, remote)

    def get(self, remote: str) -> bytes:
        return self.run("cat", remote).stdout
