# SPDX-License-Identifier: GPL-2.0-or-later
"""Running the CLI as a user does."""

import os
import subprocess
import time
from pathlib import Path

from amdvi_lab.paths import CHECKOUT

LAB = CHECKOUT / "scripts/amdvi-lab"


def lab(*arguments, stdin=b"", env=None, timeout=120, **options):
    environment = os.environ | (env or {})
    return subprocess.run(
        [LAB, *arguments],
        input=stdin,
        capture_output=True,
        env=environment,
        timeout=timeout,
        **options,
    )


def error_line(result, status):
    """The one line that a refusal consists of."""
    (line,) = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (status, b"")
    return line


def qemus_with(word):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            argv = (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if argv[0].endswith(b"qemu-system-x86_64") and word.encode() in b" ".join(argv):
            found.append(int(process.name))
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
