# SPDX-License-Identifier: GPL-2.0-or-later
"""Borrowing one device of a machine, so that it is given back whatever happens to us.

The program device-guard runs on that machine. It checks that the device is unused, and gives it
back to its driver once the heartbeats from this module stop.
"""

import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from amdvi_lab.build.package import write_tools
from amdvi_lab.errors import LabError, LostTarget, UsageError
from amdvi_lab.hardware.machines import Machine, connect
from amdvi_lab.target import CommandFailed
from amdvi_lab.text.messages import indented_tail, say

HEARTBEAT_SECONDS = 2
RETURN_SECONDS = 90

# Not /tmp, which is often mounted noexec
UNPACK = """
folder=$(mktemp -d /var/tmp/amdvi-lab.XXXXXX 2>/dev/null || mktemp -d /tmp/amdvi-lab.XXXXXX)
tar -xzf - -C "$folder" --strip-components 1 || { rm -r "$folder"; exit 1; }
echo "$folder"
"""


def parse_address(text: str) -> str:
    match = re.fullmatch(r"([0-9a-f]{4}:)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])", text.strip().lower())
    if not match:
        raise UsageError(f"--device takes a PCI address such as 0000:01:00.0, not '{text}'")
    return (match[1] or "0000:") + match[2]


def _check_machine(machine: Machine, device: str) -> None:
    needs = {
        f"/sys/bus/pci/devices/{device}": f"it has no device {device}",
        f"/sys/bus/pci/devices/{device}/iommu": f"{device} is not behind an IOMMU",
        "/dev/morsel": "its kernel has no morsels: see `amdvi-lab build kernel --deb`",
        "/sys/bus/pci/drivers/vfio-pci": "its kernel has not loaded vfio-pci",
    }
    for path, complaint in needs.items():
        if machine.run("test", "-e", path, check=False).status:
            raise LabError(f"{machine.name}: {complaint}")


def _copy_tools(machine: Machine) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        tools = write_tools(Path(scratch, "tools")).read_bytes()
    try:
        return machine.run("sh", "-ec", UNPACK, stdin=tools, timeout=600).text.strip()
    except CommandFailed as error:
        raise LabError(
            f"{machine.name}: cannot copy the tools there", indented_tail(str(error), 3)
        ) from None


def _beat(guard: "subprocess.Popen[bytes]", stop: threading.Event) -> None:
    assert guard.stdin
    with suppress(OSError), guard.stdin:
        while not stop.wait(HEARTBEAT_SECONDS):
            guard.stdin.write(b"\n")


def _complaint(guard: "subprocess.Popen[bytes]") -> str:
    assert guard.stderr
    return guard.stderr.read().decode(errors="replace").strip().removeprefix("device-guard: ")


@contextmanager
def _guarded(machine: Machine, device: str, *options: str) -> Iterator[None]:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    argv = machine.command(("device-guard", "--own-folder", *options, device))
    # In a session of its own, so that after Ctrl-C we still hear how it ended.
    guard = subprocess.Popen(argv, bufsize=0, start_new_session=True, **pipes)  # type: ignore[call-overload]
    stop = threading.Event()
    threading.Thread(target=_beat, args=(guard, stop), daemon=True).start()

    if guard.stdout.readline() != b"ready\n":
        stop.set()
        refusal = _complaint(guard)
        guard.wait()
        machine.run("rm", "-r", str(machine.folder), check=False)
        raise LabError(f"{machine.name}: {device} was not touched: {refusal}")

    try:
        yield
    except (CommandFailed, LabError) as error:
        if guard.poll() is None and not isinstance(error, LostTarget):
            raise
        then = f"Its watchdog gives {device} back to its driver."
        raise LostTarget(f"the connection to {machine.name} was lost. {then}") from error
    finally:
        stop.set()
        try:
            guard.wait(RETURN_SECONDS)
        except subprocess.TimeoutExpired:
            guard.kill()
    if guard.returncode:
        raise LabError(
            f"{machine.name}: see to {device}, which may not be back: {_complaint(guard)}"
        )


@contextmanager
def borrow(url: str, device: str, *, load_test_module: bool = False) -> Iterator[Machine]:
    """Within the block, our tools are on its path and the device is with vfio-pci."""
    device = parse_address(device)
    with connect(url) as machine:
        machine.become_root()
        _check_machine(machine, device)
        say(f"{machine.name}: copying the tools, for as long as {device} is borrowed")
        machine.folder = _copy_tools(machine)

        loads = (
            load_test_module and machine.run("test", "-e", "/dev/morsel-test", check=False).status
        )
        with _guarded(machine, device, *["--unload"] * bool(loads)):
            if loads and (result := machine.run("modprobe", "morsel-test", check=False)).status:
                said = indented_tail(result.stderr.decode(errors="replace"), 3)
                raise LabError(f"{machine.name}: cannot load the module morsel-test", said)
            machine.device = device
            yield machine
