# SPDX-License-Identifier: GPL-2.0-or-later
"""`--reboots`: a guest that goes on in another kernel, or after a sleep."""

import pytest

from amdvi_lab.errors import LostVm
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.vm import Vm, sleep
from lab import lab
from programs import compile_for_guest

READ = "dd if=/dev/nvme0n1 bs=64K count=16 iflag=direct 2>&- | wc -c"
CRASH = "echo c >/proc/sysrq-trigger"
NEWEST = "debian:trixie-backports"
# Each comes right behind DMA, whose flushes lazy mode still has queued.
WAYS = {
    "kexec": f"{READ}; kexec-self",
    "kdump": f"kexec-self --on-crash; {READ}; {CRASH}",
    "reset": f"{READ}; reboot -f",
    "suspend": f"{READ}; echo mem >/sys/power/state; {READ}; dmesg | grep -q 'Waking up.* S3'",
}
OPTIONS = "--timeout=600", "--reboots", "--check", "--append=crashkernel=256M iommu.strict=0"


def ways(*in_ci):
    cases = [way if way in in_ci else pytest.param(way, marks=pytest.mark.long) for way in WAYS]
    return pytest.mark.parametrize("way", cases)


@pytest.mark.parametrize("kernel", [(), pytest.param(("--kernel", NEWEST), marks=pytest.mark.long)])
@ways("kdump", "suspend")
def test_guest_goes_on_and_is_not_accused(way, kernel):
    after = f"--after-reboot={READ}; [ -e /proc/vmcore ] && echo vmcore >&2 || true"
    options = *OPTIONS, *kernel, *[after] * (way != "suspend")
    result = lab("run", *options, "sh", "-ec", WAYS[way], timeout=1800)
    said = result.stderr.decode()
    assert (result.returncode, result.stdout) == (0, b"1048576\n" * 2), said
    assert ("vmcore" in said, "new kernel" in said) == (way == "kdump", way != "suspend")


@ways("kdump")
def test_spoiled_flush_afterwards_fails_the_run(way):
    options = "--inject=strip-pde:1+", "--after-reboot=morsel-demo"
    result = lab("run", *OPTIONS, *options, "sh", "-ec", f"{WAYS[way]}; morsel-demo", timeout=900)
    assert (result.returncode, b"unmount_from_domain" in result.stderr) == (123, True)


def test_commands_go_on_in_the_new_kernel(boot):
    vm = boot(reboots=True, share=CHECKOUT / "examples")
    vm.shell("touch /tmp/first; kexec-self")
    assert (vm.boots, vm.shell("ls /tmp /share/*.toml")) == (2, "/share/machine.toml\n\n/tmp:\n")


def test_panic_without_a_crash_kernel_is_still_a_loss(boot):
    with pytest.raises(LostVm, match="panicked: sysrq triggered crash"):
        boot(reboots=True, check=False).shell(CRASH)


@pytest.mark.long
def test_kexec_that_is_not_allowed_does_not_hang(boot):
    vm = boot(share=Vm().guest.boot_folder, check=False)
    with pytest.raises(LostVm, match="started another kernel; --reboots allows that"):
        vm.shell("ln -s /share /boot; kexec-self")


@pytest.mark.parametrize("state", ["mem", "freeze"])
def test_sleep_that_is_not_allowed_does_not_hang(boot, monkeypatch, state):
    monkeypatch.setattr(sleep, "LOOK_SECONDS", 0.1)
    vm = boot(check=False)
    vm.run("sleep", "2")
    with pytest.raises(LostVm, match=r"went to sleep .*; --reboots allows that"):
        vm.shell(f"echo {state} >/sys/power/state", timeout=60)


# edu writes to the target 100 ms after it is told to.
DMA_DURING_A_CRASH = f"""
kexec-self --on-crash
cd /sys/bus/pci/devices/0000:00:04.0
printf '\\6' | dd of=config bs=1 seek=4 conv=notrunc status=none
/share/write_registers resource0 0x80=0x40000 0x88=$target 0x90=64 0x98=3
{CRASH}
"""


@pytest.mark.parametrize(("target", "status"), [("0xf000000", 123), ("0x5000000", 0)])
def test_dma_may_go_on_after_a_crash_but_not_into_the_new_kernel(tmp_path, target, status):
    """With --icount, the DMA comes early in the next kernel's boot."""
    compile_for_guest("write_registers.c", tmp_path)
    options = "--reboots", "--check", "--icount", f"--share={tmp_path}"
    options += ("--append=crashkernel=256M@128M iommu=pt",)
    result = lab("run", *options, "sh", "-ec", f"target={target}{DMA_DURING_A_CRASH}", timeout=900)
    said = result.stderr.decode()
    assert (result.returncode, "SUMMARY: kexec-dma" in said) == (status, bool(status)), said
