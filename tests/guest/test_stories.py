# SPDX-License-Identifier: GPL-2.0-or-later
"""`trace why`, the report's stories, and stopping for gdb."""

import re
import shlex
import subprocess

import pytest

from amdvi_lab import build
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.trace.history import format_history, histories
from browser import Browser
from lab import LAB, error_line, lab

FAULTS = pytest.mark.kernel_warning("IO_PAGE_FAULT", "callbacks suppressed")


def places(record):
    """The functions and the files of its stack."""
    return {name for frame in record.stack for name in (frame.function, frame.file)}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    trace = tmp_path_factory.mktemp("demo") / "a demo.trace"
    return trace, lab("run", "--trace", trace, "morsel-demo")


def test_run_with_faults_ends_with_the_command_that_explains_them(demo):
    said = re.fullmatch(r"amdvi-lab: 2 faults; .* run: amdvi-lab (.*)\n", demo[1].stderr.decode())
    refused, late = lab(*shlex.split(said[1])).stdout.decode().split("\n\n")
    assert re.search(r"mapped: +0x400000-0x5fffff \(2 MiB\) -> \w+, read\n", refused)
    assert refused.endswith("a write of what is mapped only to read")
    assert re.search(
        r"(?s)mapped:.*read write\n.* main \[morsel-demo\]\n.*"
        r"unmapped:.* before the fault\n.* main \[morsel-demo\]\n.*"
        r"flushed: +INVALIDATE_IOMMU_PAGES domain \d+ 0x200000-0x3fffff",
        late,
    )


@pytest.mark.parametrize("address", ["0x200000", "200008", "address=0x0000000000200000"])
def test_one_address(demo, address):
    told = lab("trace", "why", demo[0], address).stdout.decode()
    assert re.findall(r"FAULT: .* address (\w+)", told) == ["0x200000"]


def test_address_without_a_fault(demo):
    assert lab("trace", "why", demo[0], "0x500000").stdout.startswith(b"ADDRESS: 0x500000 in")
    assert b"nothing mapped" in lab("trace", "why", demo[0], "0x7000000000").stdout
    assert "not a 64-bit number" in error_line(lab("trace", "why", demo[0], "there"), 2)


def test_trace_of_the_release_has_stories_too():
    told = lab("trace", "why", CHECKOUT / "tests/harness/samples/v1-guest.trace")
    assert (told.returncode, told.stderr, b"FAULT: " in told.stdout) == (0, b"", True)


@FAULTS
@pytest.mark.parametrize(
    ("append", "option", "file"),
    [
        ("", "--approach=1", "drivers/vfio/vfio_iommu_type1.c"),
        ("", "--iommufd", "drivers/iommu/iommufd/main.c"),
        ("amd_iommu.markers=off", "--approach=1", "drivers/vfio/vfio_iommu_type1.c"),
    ],
    ids=["vfio", "iommufd", "from-stores"],
)
def test_story_goes_on_into_the_program(boot, append, option, file):
    vm = boot(append=append)
    with vm.recording() as trace:
        vm.run("morsel-selftest", option, "unmap_stops_dma")
    (story,) = histories(trace).shown
    assert (story.faults, story.mapped.rights) == (16, "read write"), format_history(story)
    assert {file, "map_pages", "main"} <= places(story.mapped), format_history(story)
    assert {file, "check_unmap_stops_dma"} <= places(story.unmapped), format_history(story)
    assert story.unmapped.time_ns <= story.flush.time_ns <= story.fault.time_ns
    assert story.flush.covers(story.address)


@pytest.mark.parametrize("linking", ["-static", "-pie"])
def test_users_own_program_has_its_lines(tmp_path, linking):
    source = (CHECKOUT / "examples/program/echo.c").read_text()
    (tmp_path / "echo.c").write_text(re.sub(".*morsel_populate.*", "", source))
    sdk = build.artifact("sdk")
    argv = ["cc", "-g", linking, f"-I{sdk}/include", "echo.c", f"-L{sdk}/lib", "-lmorsel"]
    subprocess.run([*argv, "-o", "echo"], cwd=tmp_path, check=True)
    root = ["--root", "/"] * (linking == "-pie")
    lab("run", *root, "--share", ".", "--trace", "trace", "/share/echo", cwd=tmp_path)
    told = lab("trace", "why", tmp_path / "trace").stdout.decode()
    assert re.search(r"#\d+ +main echo.c:\d+\n", told), told
    assert "a morsel may have no page there" in told


@pytest.mark.long
def test_browser_opens_on_the_faults_and_follows_one_to_its_story(demo, tmp_path):
    assert lab("trace", "report", demo[0], "-o", tmp_path / "page.html").returncode == 0
    with Browser(tmp_path / "page.html") as page:
        assert page.value("addresses.boxes.filter((b) => b.mark.lane === 'fault').length") == 2
        assert page.value("new Set(['map', 'unmap'].map((lane) => COLOURS[lane])).size") == 2
        assert page.value("addresses.boxes.some((box) => box.mark.lane === 'unmap')")
        assert page.value("document.querySelectorAll('details[open]').length") == 0

        page.value("box = timeline.boxes.findLast((box) => box.mark.lane === 'fault')")
        page.value("corner = timeline.canvas.getBoundingClientRect()")
        page.click(page.value("corner.x + box.x"), page.value("corner.y + box.top + 5"))
        story = page.value("document.querySelector('details[open]:target').innerText")
    assert re.search(r"(?s)address 0x200000.*unmapped:.*morsel-demo.*flushed:", story)


@pytest.mark.parametrize(
    ("options", "script", "function"),
    [
        (["--stop-at=fault"], "morsel-demo", None),
        (
            ["--check", "--stop-at=finding"],
            "echo no-flush >/sys/module/amd_iommu/parameters/planted_bug; morsel-demo",
            "unmount_from_domain",
        ),
    ],
    ids=["fault", "finding"],
)
def test_gdb_stops_on_the_guilty_cpu(options, script, function):
    argv = [LAB, "run", "--gdb", *options, "--", "taskset", "2", "sh", "-c", script]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, text=True, **pipes) as process:
        try:
            gdb = shlex.split(process.stderr.readline().partition("waiting for: ")[2])
            commands = ["-ex", "continue", "-ex", "backtrace", "-ex", "kill"]
            session = subprocess.run(
                [*gdb, "-batch", *commands], capture_output=True, text=True, timeout=200
            )
        finally:
            process.kill()
    assert "Thread 2 received signal SIGTRAP" in session.stdout, session.stdout
    assert not function or function in session.stdout, session.stdout
