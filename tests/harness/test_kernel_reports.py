# SPDX-License-Identifier: GPL-2.0-or-later
"""Finding the kernel's own reports in its log. The logs are made up, in Linux's formats."""

import pytest

from amdvi_lab.findings.causes import by_cause
from amdvi_lab.findings.kernel_warnings import finding_of
from amdvi_lab.findings.policy import Suppression
from amdvi_lab.findings.text import format_finding, summary_of
from amdvi_lab.guests import linux_log

CALLERS = """\
Call Trace:
 <TASK>
{}\
 ? guessed+0x1/0x9
 my_probe+0x41/0x90 [mine]
 local_pci_probe+0x42/0xa0
 </TASK>
"""
REGISTERS = "RIP: 0010:my_map+0x1c/0x40 [mine]\nCode: 0f 0b\nRAX: 0000000000000000\n"
DUMPED = " dump_stack_lvl+0x4d/0x70\n{} my_map+0x1c/0x40 [mine]\n"
END = "---[ end trace 0000000000000000 ]---\n"
CUT, RULE = "------------[ cut here ]------------\n", "=" * 66 + "\n"
WARNED = REGISTERS + CALLERS.format("") + END
FATAL = (
    "Oops: Oops: 0002 [#1] SMP NOPTI\n" + WARNED + "Kernel panic - not syncing: Fatal exception\n"
)

REPORTS = {
    "warn-6.x": f"{CUT}why\nWARNING: CPU: 1 PID: 7 at drivers/mine.c:12 my_map+0x1c/0x40 [mine]\n"
    + WARNED,
    "warn-7.x": f"{CUT}why\nWARNING: drivers/mine.c:12 at my_map+0x1c/0x40 [mine], CPU#1: sh/7\n"
    + WARNED,
    "bug": f"{CUT}kernel BUG at drivers/mine.c:12!\n{FATAL}",
    "oops": f"BUG: kernel NULL pointer dereference, address: 0000000000000000\n#PF: write\n{FATAL}",
    "oops-6.1": "general protection fault, probably for non-canonical address 0xdead: 0000 [#1]\n"
    + WARNED,
    "panic": "Kernel panic - not syncing: no way\n"
    + CALLERS.format(DUMPED.format(" vpanic+0x1/0x9\n panic+0x1/0x9\n")),
    "kasan": f"{RULE}BUG: KASAN: slab-use-after-free in my_map+0x1c/0x40 [mine]\nRead of size 8\n\n"
    + CALLERS.format(DUMPED.format(" print_report+0x1/0x9\n kasan_report+0x1/0x9\n"))
    + f"\nFreed by task 7:\n kfree+0x1/0x9\n{RULE}",
    "lockdep": "=" * 54
    + "\nWARNING: possible circular locking dependency detected\n\nstack backtrace:\n"
    + CALLERS.format(DUMPED.format(" check_noncircular+0x1/0x9\n lock_acquire+0x1/0x9\n")),
    "sleep": "BUG: sleeping function called from invalid context at mm/slub.c:9\n"
    + CALLERS.format(DUMPED.format(" __might_resched+0x1/0x9\n")),
}
NOT_REPORTS = """\
WARNING: polling idle and HT enabled, performance may degrade
Spectre V2 : WARNING: Unprivileged eBPF is enabled with eIBRS on
[Firmware Bug]: TSC doesn't count with P0 frequency!
watchdog: BUG: soft lockup - CPU#0 stuck for 26s! [dd:70]
BUG: workqueue lockup - pool cpus=0 stuck for 31s!
Kernel panic - not syncing: No working init found.
"""


def reports(log, may_recover=False):
    return linux_log.bug_reports(log, may_recover=may_recover)


@pytest.mark.parametrize("prefix", ["", "[    1.234567] ", "<4>[    1.234567] [   T12] "])
@pytest.mark.parametrize("kind", REPORTS)
def test_each_report_is_one_finding_that_names_its_function(kind, prefix):
    log = f"before\n{REPORTS[kind]}later\n" * 2
    found = [*map(finding_of, reports("".join(prefix + line for line in log.splitlines(True))))]
    (finding,) = by_cause(found)
    assert finding.count == 2
    assert summary_of(finding).startswith("kernel-warning in my_map")
    text = format_finding(finding)
    assert ("my_probe" in text, has_any(text, "before", "later", "guessed", "RAX")) == (True, False)
    assert Suppression("kernel-*", "my_probe").matches(finding)
    assert not Suppression("*", "guessed").matches(finding)


def has_any(text, *words):
    return any(f"| {word}" in text or f"? {word}" in text for word in words)


@pytest.mark.parametrize("kind", ["warn-6.x", "warn-7.x"])
def test_warning_has_its_message_and_its_line(kind):
    text = format_finding(finding_of(*reports(REPORTS[kind])))
    assert "\n  | why\n" in text
    assert text.endswith("SUMMARY: kernel-warning in my_map drivers/mine.c:12")


def test_advice_lockups_and_a_failed_set_up_are_no_reports():
    assert reports(NOT_REPORTS) == []


def test_crash_on_request_is_none_where_a_crash_kernel_may_follow():
    log = "Kernel panic - not syncing: sysrq triggered crash\n"
    assert (len(reports(log)), reports(log, may_recover=True)) == (1, [])


def test_guests_text_stays_text():
    (report,) = reports("BUG: \x1b[2J" + "\xe9" * 100_000)
    text = format_finding(finding_of(report), full=True)
    assert (text.isascii(), "\x1b" in text, len(text) < 1000) == (True, False, True)
