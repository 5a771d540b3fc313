# SPDX-License-Identifier: GPL-2.0-or-later
"""Xen, which drives the IOMMU itself, with a Linux of ours as its paravirtual dom0."""

import gzip
import io
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.build import prebuilt
from amdvi_lab.build.recipe import derived
from amdvi_lab.errors import UsageError
from amdvi_lab.guests.bare import is_multiboot
from amdvi_lab.guests.kernel import head_of
from amdvi_lab.guests.knowledge import Knowledge, learn
from amdvi_lab.guests.linux import SLOW_BOOT, Linux
from amdvi_lab.machine.device import escape
from amdvi_lab.text.units import format_size

DEBIANS = Path("debian:xen")
USUAL_KERNEL = Path("debian:trixie")
MAX_BYTES = 64 << 20
OWN_MIB = 256
# `strict` maps only the domain's own memory, and so invalidates as that changes.
PARAMETERS = "console=com1 com1=115200,8n1 iommu=required dom0-iommu=strict spec-ctrl=no"
PANIC = re.compile(r"\(XEN\) Panic on CPU \d+:\n\(XEN\) (.*)\n")


def read_hypervisor(name: Path) -> bytes:
    if name == DEBIANS:
        return prebuilt.xen()
    if str(name).startswith(prebuilt.PREFIX):
        raise UsageError(f"--hypervisor takes {DEBIANS} or a file, not '{name}'")
    content = head_of(name, MAX_BYTES + 1, "--hypervisor")
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"--hypervisor: {name}: {error}") from None
    if not is_multiboot(content):
        raise UsageError(f"--hypervisor: {name} is not a multiboot image, such as xen.gz")
    if len(content) > MAX_BYTES:
        raise UsageError(f"--hypervisor: {name} is larger than {format_size(MAX_BYTES)}")
    return content


@dataclass(frozen=True)
class Xen(Linux):
    hypervisor: Path = DEBIANS
    hypervisor_append: str = ""
    memory_mib: int = 1024

    def boot_patience(self) -> int:
        return SLOW_BOOT

    def _image(self) -> Path:
        content = read_hypervisor(self.hypervisor)
        return derived("xen", content, lambda output: (output / "xen").write_bytes(content)) / "xen"

    def boot_arguments(self, channel: int | None) -> list[str]:
        own = f"{PARAMETERS} dom0_mem={self.memory_mib - OWN_MIB}M {self.hypervisor_append}"
        # Xen has the serial port.
        dom0s = self.parameters(channel).replace("console=ttyS0", "console=hvc0", 1)
        dom0s = dom0s.replace("earlyprintk=ttyS0", "earlyprintk=xen", 1)
        modules = f"{self.boot_folder}/vmlinuz {escape(dom0s)},{self.boot_folder}/initrd"
        return ["-kernel", str(self._image()), "-append", own.strip(), "-initrd", modules]

    def cause_of_death(self, console: str) -> str | None:
        if panic := PANIC.search(console):
            return f"Xen panicked: {panic[1]}"
        return super().cause_of_death(console)

    def unchecked(self, knowledge: Knowledge) -> list[str]:
        """The checker knows nothing of Xen's functions, and so misses none."""
        return []

    def symbols_file(self) -> Path | None:
        """The stacks are Xen's, so the kernel's names would be wrong."""
        return None

    def knowledge(self, given: Sequence[Path] = (), folders: Sequence[Path] = ()) -> Knowledge:
        return learn(self._image(), None, given, folders)
