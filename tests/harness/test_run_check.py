# SPDX-License-Identifier: GPL-2.0-or-later
"""`run --check`, as a user meets it."""

import re

import planted
from lab import lab

READ = "dd if=/dev/nvme0n1 of=/dev/null bs=64K count=1 iflag=direct 2>/dev/null"


def test_clean_run_keeps_its_status_and_says_what_was_watched():
    result = lab("run", "--check", "--", "sh", "-c", f"{READ}; echo out; exit 7")
    assert (result.returncode, result.stdout) == (7, b"out\n")
    assert re.fullmatch(
        rb"amdvi-lab: checker: no findings; 0 faults; 0 DMAs used a stale entry;"
        rb" watched [1-9]\d+ DMAs of 1 device and \d+ invalidations?, with markers;"
        rb" watched [1-9]\d* stores\n",
        result.stderr,
    )


def test_findings_give_123_live_and_from_the_trace(tmp_path):
    options = ["--check", "--trace", tmp_path / "trace", "--inject", "strip-pde:1+"]
    live = lab("run", *options, "morsel-demo")
    assert (live.returncode, live.stdout.count(b"\nok ")) == (123, 4)
    assert re.search(rb"#\d+ +\w+ drivers/iommu/shared-table.c:\d+\n", live.stderr)
    flush = planted.function_with("no-pde")
    assert re.search(rf"(?s)then ran: .*{flush}.*its PDE bit is clear", live.stderr.decode())

    later = lab("trace", "check", tmp_path / "trace")
    assert (later.returncode, later.stderr) == (123, b"")
    assert later.stdout.split(b"\n\n")[0] in live.stderr


def test_findings_survive_a_panic():
    script = "morsel-demo; echo c >/proc/sysrq-trigger"
    result = lab("run", "--check", "--append=amd_iommu.planted_bug=no-flush", "sh", "-c", script)
    assert result.returncode == 123
    assert re.search(rb"(?s)kernel panicked.*FINDING: stale translation used", result.stderr)


def test_filters_when_recording(tmp_path):
    filters = ["--trace-kind=fault", "--trace-kind=marker", "--trace-range=0x400000"]
    script = "echo start >/dev/amdvi-mark; morsel-demo"
    assert lab("run", "--trace", tmp_path / "trace", *filters, "sh", "-c", script).returncode == 0
    shown = lab("trace", "show", tmp_path / "trace")
    assert [line.split()[2] for line in shown.stdout.splitlines()] == [
        b"RESET",
        b"MARKER",
        b"IO_PAGE_FAULT",
    ]
    assert b"recorded with a filter" in shown.stderr


def test_suppressed_finding_is_only_counted(tmp_path):
    (tmp_path / "known").write_text("stale-*:morsel_*\nstale-*:vfio_*\n")
    options = "--check", "--suppressions", tmp_path / "known"
    script = "echo no-flush >/sys/module/amd_iommu/parameters/planted_bug; morsel-demo; exit 7"
    result = lab("run", *options, "sh", "-c", script)
    assert result.returncode == 7
    assert re.fullmatch(
        rb"amdvi-lab: checker: no findings; .*; \d+ suppressed; .*\n", result.stderr
    )
