# SPDX-License-Identifier: GPL-2.0-or-later
import pytest

from amdvi_lab import build
from amdvi_lab.machine.description import CPU


@pytest.fixture
def five_levels():
    """Options for a guest with five-level paging."""
    return {"kernel": build.artifact("bzimage"), "qemu_args": ["-cpu", f"{CPU},la57=on"]}


@pytest.fixture
def nvme_round_trip():
    """Writes random data past the page cache, reads it back, and compares."""

    def run(vm, mib, block="1M"):
        vm.shell(
            f"""
            dd if=/dev/urandom of=/tmp/seed bs=1021K count=1
            for i in $(seq 0 {mib}); do cat /tmp/seed; done | head -c {mib}m >/tmp/data
            dd if=/tmp/data of=/dev/nvme0n1 bs={block} oflag=direct
            dd if=/dev/nvme0n1 bs={block} iflag=direct,count_bytes count={mib << 20} of=/tmp/back
            [ $(stat -c %s /tmp/back) = {mib << 20} ]
            [ "$(md5sum </tmp/data)" = "$(md5sum </tmp/back)" ]
            rm /tmp/data /tmp/back
            """
        )

    return run
