# SPDX-License-Identifier: GPL-2.0-or-later
"""How findings reach the user: their text, causes, warnings and suppressions."""

import base64
import json
import re
import struct
import zlib
from pathlib import Path

import pytest

from amdvi_lab.trace import Opcode, Trace, layout
from amdvi_lab.trace.layout import Kind
from lab import error_line, lab

SAMPLE = Path(__file__).parent / "samples/v1.trace"
HEADER = SAMPLE.read_bytes()[: Trace(SAMPLE).start]

DRIVER, LAYER = "drivers/iommu/amd/iommu.c", "drivers/iommu/iommu.c"
ABOVE = [("do_ioctl", "drivers/mine.c"), *((f"vfs{n}", "fs/ioctl.c") for n in range(14))]
STACKS = {
    1: [
        ("arch_xchg", "arch/x86/include/asm/cmpxchg.h"),
        *((name, DRIVER) for name in ("clear_pte", "v1_unmap", "a", "b", "amd_iommu_unmap_pages")),
        *((name, LAYER) for name in ("__iommu_unmap", "c", "d", "iommu_unmap")),
        ("my_unmap.isra.0", "drivers/mine.c"),
        *ABOVE,
    ],
    2: [
        *((f"iommu_queue_command{n}", DRIVER) for n in range(8)),
        ("amd_iommu_iotlb_sync", DRIVER),
        ("iommu_iotlb_sync", "include/linux/iommu.h"),
        ("my_sync", "drivers/mine.c"),
        *ABOVE,
    ],
    3: [("set_pte", DRIVER), ("iommu_map", LAYER), ("other_map", "drivers/other.c"), *ABOVE[1:]],
}


def address_of(function):
    return 0xFFFF_FFFF_0000_0000 | zlib.crc32(function.encode())


def moment(stack, time_ns=1000):
    return {"time_ns": time_ns, "cpu": 0, "stack": stack}


def command(time_ns):
    code = int(Opcode.INVALIDATE_IOMMU_PAGES)
    record = layout.encode(Kind.COMMAND, code=code, shift=12, time=time_ns, word3=2 << 32, flags=0)
    return {"command": base64.b64encode(record).decode(), "why": "its range does not reach"}


PENDING = {
    "rule": "stale-entry",
    "title": "stale translation left cached",
    "store": "level 1 entry at 0x1234 went from 0x6001 to 0x0",
    "owed": "INVALIDATE_IOMMU_PAGES for domain 3",
    "cached": "4 KiB page at 0x6000",
    "present": "not present",
    "edit": moment(1),
    "verdict": "remapped",
    "judged": moment(3, 3000),
    "cause": 1 << 63,
}
MAP = address_of("iommu_map")
USE = {"time_ns": 4000, "access": "write", "address": 0x1000, "count": 1}
HARM = PENDING | {"rule": "stale-use", "title": "stale translation used", "use": USE}
WARNING = {"rule": "held-buffer", "title": "odd", "warning": True, "edit": moment(3)}
OPT_IN = WARNING | {"rule": "two-readings", "title": "usual", "opt_in": True}


@pytest.fixture
def write(tmp_path):
    def write(*findings, has_files=True):
        records = []
        for number, frames in STACKS.items():
            addresses = [address_of(function) for function, _ in frames]
            payload = struct.pack(f"<{len(frames)}Q", *addresses)
            records.append(layout.encode(Kind.STACK, payload, word0=number))
            for address, (function, file) in zip(addresses, frames, strict=True):
                symbol = json.dumps([(function, file * has_files, 7)]).encode()
                records.append(layout.encode(Kind.SYMBOL, symbol, address=address))
        for number, values in enumerate(findings, 1):
            number += layout.FIRST_WARNING * ("warning" in values)
            records.append(layout.encode(Kind.FINDING, json.dumps(values).encode(), word0=number))
        path = tmp_path / "trace"
        path.write_bytes(HEADER + b"".join(records) + layout.encode(Kind.END))
        return path

    return write


def check(path, *options):
    result = lab("trace", "check", path, *options)
    assert not result.stderr
    return result.returncode, result.stdout.decode().splitlines()


def frames(lines):
    return [line.split()[1] for line in lines if line.lstrip().startswith("#")]


@pytest.mark.parametrize("has_files", [True, False])
def test_finding_leads_with_its_cause_in_25_lines(write, has_files):
    path = write(HARM | command(2000), has_files=has_files)
    *lines, _, _ = check(path)[1]
    assert len(lines) == 25
    labels = [line.partition(":")[0].strip() for line in lines if line[:3].strip()]
    assert labels == [
        "FINDING",
        "store",
        "owed",
        "missed by",
        "cached",
        "used",
        "trigger",
        "SUMMARY",
    ]
    telling = {"clear_pte", "amd_iommu_unmap_pages", "iommu_unmap", "my_unmap.isra.0"}
    assert set(frames(lines)) >= telling | {"amd_iommu_iotlb_sync", "my_sync", "other_map"}
    assert "  trigger:   its address was mapped anew" in lines
    assert lines[-1].startswith("SUMMARY: stale-use in amd_iommu_iotlb_sync")


def test_whole_finding_has_every_frame(write):
    path = write(HARM | command(2000))
    _, lines = check(path, "--full-findings")
    assert set(frames(lines)) == {function for stack in STACKS.values() for function, _ in stack}
    assert "  present:   not present" in lines
    page = lab("trace", "report", path).stdout.decode()
    assert all(
        text in page
        for text in ("iommu_queue_command0", PENDING["store"], PENDING["owed"], "SUMMARY")
    )


def test_rule_with_much_to_say_is_cut_too(write):
    path = write(PENDING | {f"field{n}": n for n in range(30)})
    *lines, _, _ = check(path)[1]
    assert (len(lines), lines[-2]) == (25, "  ... and more, which --full-findings shows")


@pytest.mark.parametrize(
    ("more", "guilty"),
    [
        ({}, f"amd_iommu_unmap_pages {DRIVER}:7 or clear_pte {DRIVER}:7, for my_unmap"),
        (command(2000), f"amd_iommu_iotlb_sync {DRIVER}:7, for my_sync"),
        (command(500), "amd_iommu_unmap_pages "),
        (command(2000) | {"edit": moment(3)}, "amd_iommu_iotlb_sync "),
        ({"promised_by": address_of("iommu_unmap")}, "iommu_unmap "),
    ],
)
def test_summary_names_the_guilty_function(write, more, guilty):
    (finding,) = json.loads(lab("trace", "check", "--json", write(PENDING | more)).stdout)[
        "findings"
    ]
    assert finding["summary"].startswith(f"stale-entry in {guilty}")
    assert (finding["store"], finding["cause"]) == (PENDING["store"], "0x8000000000000000")


def call(function, caller, depth, has_queued=False, **arguments):
    """Each argument is given as whether it is right."""
    values = {"first": 0x4000, "last": 0x4FFF, "id": 7}
    place = {"function": address_of(function), "caller": address_of(caller), "sp": 4096 - depth}
    given = {name: values | {"is_right": is_right} for name, is_right in arguments.items()}
    return place | {"has_queued": has_queued} | given


SYNC = call("amd_iommu_iotlb_sync", "iommu_unmap", 1, gather=True)
PAGES = call("flush_pages", "amd_iommu_iotlb_sync", 2, range=True)
DEVICE = call("flush_device", "flush_pages", 3, range=True)
# It returns to another address than DEVICE does, or it would be a tail call.
WAIT = call("iommu_completion_wait", "flush_pages again", 3, has_queued=True)
NO_WAIT = {"rule": "missing-wait"}
PATHS = {
    "wrong-range": (
        [SYNC, PAGES | {"range": {"first": 0, "last": 0xFFF, "is_right": 0}}],
        {},
        "amd_iommu_iotlb_sync",
        "flush_pages was given 0x0-0xfff",
    ),
    "wrong-id-by-a-tail-call": (
        [SYNC, PAGES, call("flush_device", "amd_iommu_iotlb_sync", 2, pasid=False)],
        {},
        "flush_pages",
        "flush_device was given PASID 7",
    ),
    "wrong-gather": (
        [call("amd_iommu_iotlb_sync", "iommu_unmap", 1, gather=False)],
        {},
        "amd_iommu_unmap_pages or iommu_unmap",
        "amd_iommu_iotlb_sync was given 0x4000-0x4fff",
    ),
    "alias": (
        [call("flush_device", "iommu_unmap", 1, device=False)],
        {},
        "flush_device or iommu_unmap",
        "flush_device was given device 00:00.7",
    ),
    "other-piece-of-the-range": (
        [SYNC, call("flush_pages", "amd_iommu_iotlb_sync", 2, range=False), PAGES],
        {},
        "flush_pages",
        "flush_pages sent no command",
    ),
    "dead-end": ([SYNC, PAGES, DEVICE, WAIT], {}, "flush_device", "flush_device sent no command"),
    "only-another-kind": (
        [SYNC, PAGES, DEVICE, call("iommu_queue_command", "flush_device", 4, True), WAIT],
        {},
        "flush_pages",
        "flush_pages had the right arguments, but sent no such command",
    ),
    "no-wait": ([SYNC, PAGES, DEVICE | {"has_queued": 1}], NO_WAIT, "flush_pages", "sent no wait"),
    "no-poll": (
        [SYNC, PAGES, DEVICE | {"has_queued": 1}, WAIT],
        NO_WAIT,
        "iommu_completion_wait",
        "iommu_completion_wait did not finish the wait",
    ),
    "another-operation": (
        [call("amd_iommu_iotlb_sync", "other_map", 1, gather=False)],
        {},
        "amd_iommu_unmap_pages or clear_pte",
        None,
    ),
}


@pytest.mark.parametrize(("calls", "more", "guilty", "how"), PATHS.values(), ids=PATHS)
def test_summary_follows_the_flush(write, monkeypatch, calls, more, guilty, how):
    names = "amd_iommu_iotlb_sync", "flush_pages", "flush_device", "iommu_completion_wait"
    own = [(name, DRIVER) for name in (*names, "iommu_queue_command")]
    monkeypatch.setitem(STACKS, 4, [*own, ("iommu_unmap", LAYER), ("other_map", "drivers/other.c")])
    *lines, summary, _, _ = check(write(PENDING | more | {"ran": 4, "calls": calls}))[1]
    assert re.sub(r" \S+:7", "", summary).endswith(f" in {guilty}, for my_unmap.isra.0")
    assert [how in line for line in lines if "  lost: " in line] == [True] * bool(how)


@pytest.mark.parametrize(
    ("why", "guilty"), [("other-range", "flush_pages"), ("freed-before-wait", "amd_iommu_map")]
)
def test_sender_is_blamed_only_for_a_command_that_misses(write, monkeypatch, why, guilty):
    driver = [(name, DRIVER) for name in ("iommu_queue_command", "flush_pages", "amd_iommu_map")]
    monkeypatch.setitem(STACKS, 2, [*driver, ("my_sync", "drivers/mine.c"), *ABOVE])
    assert f" in {guilty} " in check(write(PENDING | command(2000) | {"why": why}))[1][-3]


@pytest.mark.parametrize("rule", ["stale-entry", "dma-leak"])
def test_calls_that_no_checker_would_write_give_no_traceback(write, rule):
    chain = [{"function": 0, "caller": 0, "sp": 9999 - n, "has_queued": 0} for n in range(1100)]
    calls = [SYNC, call("flush_device", "iommu_unmap", 2, device=False), *chain]
    assert check(write({"rule": rule, "title": "odd", "ran": 1, "calls": calls}))[0] == 123


def test_one_cause_gives_one_finding_with_its_harm(write):
    path = write(PENDING, HARM, PENDING | {"cause": 2, "edit": moment(3), "promised_by": MAP})
    _, lines = check(path)
    titles = [line for line in lines if line.startswith("FINDING")]
    assert titles == [f"FINDING: {HARM['title']}", f"FINDING: {PENDING['title']}"]
    assert f"  repeats:   2 in all; also as: {PENDING['title']}" in lines
    assert lines[-1] == "2 findings, 3 with repeats"
    assert len(Trace(path).findings()) == 3


def test_findings_that_blame_one_function_are_one_bug(write):
    path = write(*(PENDING | {"cause": cause} for cause in range(1, 40)))
    assert check(path)[1][-1] == "1 finding, 39 with repeats"


def test_suppression_does_not_match_what_an_interrupt_came_upon(write, tmp_path, monkeypatch):
    handler = [("my_handler", "drivers/mine.c"), ("asm_common_interrupt", "arch/x86/entry.h")]
    monkeypatch.setitem(STACKS, 4, [*handler, ("known", "drivers/other.c")])
    path = write(PENDING | {"edit": moment(4)})
    for function, status in ("known", 123), ("my_handler", 0):
        (tmp_path / "known").write_text(f"*:{function}")
        assert check(path, "--suppressions", tmp_path / "known")[0] == status


@pytest.mark.parametrize(
    ("options", "status", "shown", "closing"),
    [
        ([], 0, ["WARNING: odd"], "no findings; 1 warning"),
        (["--warn=all"], 0, ["WARNING: odd", "WARNING: usual"], "no findings; 2 warnings"),
        (["--fail-on=all"], 123, ["FINDING: odd"], "1 finding"),
        (["--fail-on=stale-use"], 0, ["WARNING: odd"], "no findings; 1 warning"),
        (
            ["--fail-on=two-readings"],
            123,
            ["WARNING: odd", "FINDING: usual"],
            "1 finding; 1 warning",
        ),
    ],
)
def test_warning_fails_only_on_request(write, options, status, shown, closing):
    got, lines = check(write(WARNING, OPT_IN), *options)
    assert [line for line in lines if line.startswith(("WARNING", "FINDING"))] == shown
    assert (got, lines[-1]) == (status, closing)


def test_warning_is_no_finding_to_any_released_interface(write):
    path = write(WARNING, OPT_IN)
    trace = Trace(path)
    assert (trace.findings(), [*trace]) == ([], [])
    assert [warning.title for warning in trace.warnings()] == ["odd", "usual"]
    assert json.loads(lab("trace", "stats", "--json", path).stdout)["checked"]["findings"] == 0
    document = json.loads(lab("trace", "check", "--json", path).stdout)
    assert (document["verdict"], document["findings"]) == ("clean", [])
    assert [warning["title"] for warning in document["warnings"]] == ["odd"]
    assert b"Warning: odd" in lab("trace", "report", path).stdout


@pytest.mark.parametrize(
    ("text", "closing"),
    [
        ("stale-*:my_unmap", "no findings; 1 warning; 1 suppressed"),
        # Whoever maps the address anew, or calls for the nearest command, may be a bystander.
        ("*:other_*", "1 finding, 2 with repeats; 1 suppressed"),
        ("stale-*:my_sync", "1 finding, 2 with repeats; 1 warning"),
        ("stale-*:amd_iommu_iotlb_sync", "1 finding; 1 warning"),
        ("stale-*:my_", "1 finding, 2 with repeats; 1 warning"),
        (
            "\ufeff# ours\r\n\r\n Held-Buffer : *\t# why\r\n",
            "1 finding, 2 with repeats; 1 suppressed",
        ),
    ],
)
def test_suppressions(write, tmp_path, text, closing):
    (tmp_path / "known").write_text(text)
    path = write(PENDING, HARM | command(2000), WARNING)
    status, lines = check(path, "--suppressions", tmp_path / "known")
    assert (status, lines[-1]) == (0 if closing.startswith("no") else 123, closing)
    page = lab("trace", "report", path, "--suppressions", tmp_path / "known").stdout
    assert f">{closing}<".encode() in page


def test_what_was_not_described_cannot_be_suppressed(write, tmp_path):
    (tmp_path / "known").write_text("*:*")
    path = write({"rule": "stale-use", "title": "without a stack"})
    assert check(path, "--suppressions", tmp_path / "known")[0] == 0
    path.write_bytes(path.read_bytes() + layout.encode(Kind.REPEAT) + layout.encode(Kind.END))
    assert check(path, "--suppressions", tmp_path / "known")[0] == 123


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\nstale_use:f", "known:2: there is no rule 'stale_use'; did you mean stale-use?"),
        (b"x*:f", "known:1: there is no rule 'x*'; `amdvi-lab explain` lists them"),
        (b"stale-use", "known:1: expected RULE:FUNCTION"),
        (b"stale-use:", "known:1: expected RULE:FUNCTION"),
        (b"stale-use:f g", "known:1: expected RULE:FUNCTION"),
        ("stale-use:f".encode("utf-16"), "is not UTF-8 text"),
        pytest.param(b"#" * (1 << 20) + b"\n", "is longer than 1 MiB", id="long"),
    ],
)
def test_bad_suppressions_get_one_line(tmp_path, content, complaint):
    (tmp_path / "known").write_bytes(content)
    result = lab("trace", "check", SAMPLE, "--suppressions", tmp_path / "known")
    assert complaint in error_line(result, 2)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--check --suppressions=absent", "cannot read absent"),
        ("--check --fail-on=stale", "--fail-on: there is no rule 'stale'"),
        ("--warn=all", "--warn needs --check"),
    ],
)
def test_run_refuses_before_it_boots(options, complaint):
    assert complaint in error_line(lab("run", *options.split(), "true"), 2)
