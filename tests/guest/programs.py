# SPDX-License-Identifier: GPL-2.0-or-later
"""The small C programs of this folder, which only one test needs."""

import subprocess
from pathlib import Path


def compile_for_guest(name, folder):
    source = Path(__file__).with_name(name)
    argv = ["cc", "-O1", "-Wall", "-static", "-pthread", source, "-o", folder / source.stem]
    subprocess.run(argv, check=True)
