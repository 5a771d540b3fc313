# SPDX-License-Identifier: GPL-2.0-or-later
"""Panics and warnings in Linux's console output and log."""

import re

from amdvi_lab.guests.linux_reports import Report, reports_in
from amdvi_lab.target import Target

PANIC = re.compile(r"Kernel panic - not syncing: (.*)\n")
PANIC_END = re.compile(r"---\[ end Kernel panic - not syncing: (.*) \]---")
CRASH_START = re.compile(r"(?m)^.*(BUG: |Oops: |general protection fault|Kernel panic)")
NO_INIT = re.compile(r"No working init|Requested init|Unable to mount root fs")
INIT_FAILED = re.compile(r"amdvi-lab init: (.*)\n")
ASKED_FOR_CRASH = "sysrq triggered crash"
# Our image's: with --root the first on the path may be util-linux's, which takes other options.
DMESG = "/run/amdvi-lab/bin/dmesg"
INIT_STARTS = "Run /init as init process"

KERN_WARNING = 4
LOG_LINE = re.compile(r"(?m)^<(\d+)>(.*)$")
# Every boot warns of emulated firmware and timers. Of a boot's warnings, only these count.
TROUBLE = re.compile(r"WARNING: CPU|BUG|Call Trace|(?i:iommu|AMD-Vi|DMAR|nvme|vfio|morsel)")
# A busy host can cause these at any time.
SLOW_HOST = (r"hrtimer: interrupt took", r"RT throttling", r"clocksource: ", r"DL replenish")
# Newer kernels tell of each reset that a VFIO user asks for.
RESETS = r"vfio-pci \S+: reset(ting| done)$"
# A SCSI disk says so on its first command, which is after the boot if its driver is a module.
NEW_DISK = r"sd \S+ Power-on or device reset occurred$"
# Newer kernels know QEMU's ATA disk by name.
DISK_QUIRK = r"Model 'QEMU HARDDISK'.* applying quirks"
HARMLESS = (*SLOW_HOST, RESETS, NEW_DISK, DISK_QUIRK, "morsel_test: loading test module")


def cause_of_death(console: str, *, may_recover: bool = False) -> str | None:
    """A guest that `may_recover` has not died of a panic while a crash kernel may take over."""
    if failure := INIT_FAILED.search(console):
        return f"the guest's init failed: {failure[1]}"
    if panic := (PANIC_END if may_recover else PANIC).search(console):
        if NO_INIT.search(panic[1]):
            return "the guest kernel found no init to run, and panicked"
        return f"the guest kernel panicked: {panic[1]}"
    return None


def bug_reports(log: str, *, may_recover: bool) -> list[Report]:
    """Without a panic for lack of an init, or one that a test of kdump has asked for."""

    def is_bug(report: Report) -> bool:
        reason = report.panic or ""
        return not (NO_INIT.search(reason) or (may_recover and reason == ASKED_FOR_CRASH))

    return [*filter(is_bug, reports_in(log))]


def read(target: Target) -> str:
    return target.run(DMESG, "-r", check=False).text


def boot_had_trouble(log: str) -> bool:
    trouble = filter(TROUBLE.search, _warnings_in(log))
    return any(reports_in(log)) or any(not re.search("|".join(HARMLESS), t) for t in trouble)


def _warnings_in(log: str) -> list[str]:
    return [text for priority, text in LOG_LINE.findall(log) if int(priority) % 8 <= KERN_WARNING]


def take_warnings(target: Target) -> list[str]:
    """Messages of warning level and above since the last call. Empties the kernel's log."""
    boot, _, since = target.run(DMESG, "-r", "-c").text.rpartition(INIT_STARTS)
    return [*filter(TROUBLE.search, _warnings_in(boot)), *_warnings_in(since)]


def trouble_so_far(target: Target) -> list[str]:
    """For a machine that has other work too, and whose log is not ours to empty."""
    return [*filter(TROUBLE.search, _warnings_in(target.run("dmesg", "-r").text))]
