# SPDX-License-Identifier: GPL-2.0-or-later
"""The user-space network driver, run by an ordinary user, with this host at both ports."""

import random
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from selftests import assert_no_morsel_is_left

# Not neighbours, whose virtual functions would overlap
SLOTS = "9b"
GIVE_TO_USER = """
for port in 0000:00:09.0 0000:00:0b.0; do
    echo vfio-pci >/sys/bus/pci/devices/$port/driver_override
    echo $port >/sys/bus/pci/drivers/vfio-pci/bind
    chown user /dev/vfio/$(basename $(readlink /sys/bus/pci/devices/$port/iommu_group))
done
"""
# Frames in flight: what the smallest ring holds, since a port drops those that find its ring full.
WINDOW = 63


class Cable:
    """QEMU's stream backend puts its length before each frame."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.socket.connect(str(path))
        self.file = self.socket.makefile("rb")

    def send(self, frames):
        self.socket.sendall(b"".join(struct.pack("!I", len(frame)) + frame for frame in frames))

    def receive(self):
        return self.file.read(struct.unpack("!I", self.file.read(4))[0])

    def close(self):
        self.file.close()
        self.socket.close()


@pytest.fixture
def wired(boot):
    with ExitStack() as stack:
        # Not tmp_path, which is too long for a socket
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        arguments = []
        for port in SLOTS:
            address = f"addr.type=unix,addr.path={folder / port}"
            arguments += ["-netdev", f"stream,id=p{port},server=on,{address}"]
            arguments += ["-device", f"igb,addr={port}.0,netdev=p{port},romfile="]
        vm = boot(qemu_args=arguments)
        vm.shell(GIVE_TO_USER)
        cables = [Cable(folder / port) for port in SLOTS]
        for cable in cables:
            stack.callback(cable.close)
        yield vm, cables


def make_frames(seed, lengths):
    rng = random.Random(seed)
    return [rng.randbytes(12) + b"\x88\xb5" + rng.randbytes(length - 14) for length in lengths]


def start(vm, options):
    run = f"ulimit -l 16384; su user -c 'igb-forward {options}' >/tmp/said 2>&1"
    vm.shell(f": >/tmp/said; ({run}; touch /tmp/over) >&- 2>&- &")
    assert vm.shell("until [ -s /tmp/said ]; do sleep 0.05; done; cat /tmp/said") == "ready\n"


def last_words(vm):
    said = vm.shell("until rm /tmp/over 2>&-; do sleep 0.05; done; cat /tmp/said")
    assert_no_morsel_is_left(vm)
    return said.splitlines()[1:]


def pass_through(near, far, frames):
    for first in range(0, len(frames), WINDOW):
        part = frames[first : first + WINDOW]
        near.send(part)
        assert [far.receive() for _ in part] == part


def test_every_byte_crosses_in_both_directions_from_each_pool(wired):
    vm, (left, right) = wired
    lengths = [60, 1514, *(random.Random(1).choices(range(60, 1515), k=1198))]
    for pool, entries in (("4k", 512), ("2m", 64), ("morsel", 256)):
        start(vm, f"--pool {pool} --entries {entries} --count {2 * len(lengths)}")
        with ThreadPoolExecutor() as both:
            there = both.submit(pass_through, left, right, make_frames(pool, lengths))
            pass_through(right, left, make_frames(entries, lengths))
            there.result()
        assert last_words(vm) == [f"from port {n}: 1200 forwarded, 0 too long" for n in (0, 1)]


def test_frame_that_no_buffer_holds_is_dropped_whole(wired):
    vm, (left, right) = wired
    start(vm, "--buffer 256")
    frames = make_frames(1, [100, 257, 256, 1514, 60])
    left.send(frames)
    assert [right.receive() for _ in range(3)] == frames[::2]
    vm.shell("killall igb-forward")
    assert last_words(vm)[0] == "from port 0: 3 forwarded, 2 too long"
