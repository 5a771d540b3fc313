# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's initramfs: busybox, the agent and our tools."""

import subprocess
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import cpio
from amdvi_lab.build.cpio import Archive
from amdvi_lab.build.job import Job
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.build.tree import mirror_checkout
from amdvi_lab.errors import LabError
from amdvi_lab.paths import CHECKOUT, cache_root, files_below


def _sources() -> list[Path]:
    return [
        *files_below(CHECKOUT / "guest-image"),
        *files_below(CHECKOUT / "guest-kernel/src/include/uapi"),
        *sorted(CHECKOUT.glob("hw/*/registers.h")),
    ]


def _add_busybox(archive: Archive) -> None:
    busybox = host.find_busybox()
    if not busybox:
        raise LabError("this host lacks a static busybox")
    archive.file("bin/busybox", busybox.read_bytes(), 0o755)
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True)
    for applet in applets.stdout.split():
        if applet != "busybox":
            archive.symlink(f"bin/{applet}", "busybox")


def _pack(programs: Path) -> bytes:
    archive = Archive()
    for name in ("proc", "sys", "share", "root"):
        archive.directory(name)
    archive.directory("tmp", 0o1777)
    # With another root, the image is mounted there.
    archive.symlink("run/amdvi-lab", "/")
    archive.character_device("dev/console", 5, 1)
    archive.file("etc/passwd", b"root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    archive.file("etc/group", b"root:x:0:\nuser:x:1000:\n")
    _add_busybox(archive)
    for program in files_below(programs):
        name = "init" if program.name == "init" else f"usr/bin/{program.name}"
        archive.file(name, program.read_bytes(), 0o755)
    return archive.finish()


def _build(job: Job, output: Path) -> None:
    home = cache_root() / "trees/image"
    source = mirror_checkout(_sources(), home)
    job.meson(source / "guest-image", home / "build", "--prefix=/", "--libdir=lib")
    job.run("installing", "ninja", "install", cwd=home / "build", env={"DESTDIR": str(output)})
    (output / "initrd").write_bytes(_pack(output / "bin"))


def _inputs() -> list[Path]:
    return [*(Path(file).resolve() for file in (__file__, cpio.__file__)), *_sources()]


RECIPE = Recipe("image", None, _inputs, _build)
