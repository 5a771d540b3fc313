# SPDX-License-Identifier: GPL-2.0-or-later
"""vfio-user-accel, on the libvfio-user that comes with QEMU's source."""

import shutil
import tempfile
from pathlib import Path

from amdvi_lab.build import qemu
from amdvi_lab.build.job import Job
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.build.tree import mirror_checkout, unpack
from amdvi_lab.paths import CHECKOUT, files_below

BINARY = "vfio-user-accel"
HOME = CHECKOUT / "hw/vfio-user-accel"


def _build(job: Job, output: Path) -> None:
    home = qemu.TREE.home() / "accel"
    project = mirror_checkout(files_below(HOME), home) / HOME.relative_to(CHECKOUT)
    if not (project / "subprojects").is_dir():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            unpack(qemu.UPSTREAM.fetch().tarball, Path(scratch), "*/subprojects/libvfio-user/*")
            Path(scratch, "subprojects").rename(project / "subprojects")
    job.meson(project, home / "build", targets=[BINARY])
    shutil.copy(home / "build" / BINARY, output)


RECIPE = Recipe(
    "accel", qemu.UPSTREAM, lambda: [Path(__file__).resolve(), *files_below(HOME)], _build
)
