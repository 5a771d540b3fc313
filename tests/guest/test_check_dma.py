# SPDX-License-Identifier: GPL-2.0-or-later
"""`--check-dma`: the example driver's mistakes, and Linux's own drivers."""

import re
import shutil

import pytest

import mixed_load
import soak
from amdvi_lab import build
from amdvi_lab.findings.causes import by_cause
from amdvi_lab.findings.text import format_all, format_finding
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.strategies import CONNECT_PORTS
from amdvi_lab.vm import Vm, VmConfig
from lab import error_line, lab
from mixed_load import NEWEST

SOURCE = CHECKOUT / "examples/driver"
MODES = {"strict": "iommu.strict=1", "lazy": "iommu.strict=0", "passthrough": "iommu=pt"}
# Its rule, and something that the finding must say
BUGS = {
    "never_mapped": ("dma-never-mapped", "seems: +a physical address"),
    "after_unmap": ("dma-after-unmap", r"(?s)unmapped:.*mapped:.*after_unmap sloppy"),
    "direction": ("dma-direction", r"\(64 bytes\), to the device"),
    "overrun": ("dma-out-of-bounds", r"48 bytes past its end\n.*same object of kmalloc-.*64"),
    "freed_object": ("dma-freed-memory", "an object of 128 bytes"),
    "freed_page": ("dma-freed-memory", "pages of 4096 bytes"),
    "leak": ("dma-leak", "coherent memory"),
    "double_unmap": ("dma-bad-unmap", r"(?s)unmapped twice.*earlier:"),
    "unmap_size": ("dma-bad-unmap", r"(?s)another size.*32 bytes.*64 bytes"),
    "unmap_direction": ("dma-bad-unmap", "another direction"),
}
LOAD = "insmod /share/sloppy.ko bug={}; [ -e /sys/bus/pci/drivers/sloppy/*4.0 ]; rmmod sloppy"
UNUSUAL = "insmod /share/unusual_dma.ko way={}; [ -e /sys/bus/pci/drivers/unusual_dma/*4.0 ]"
UNUSUAL += "; rmmod unusual_dma"
long = pytest.mark.long


def guilty_line(bug):
    lines = (SOURCE / "sloppy.c").read_text().splitlines()
    start = lines.index(f"static int {bug}(struct sloppy *edu, char *buffer)")
    return next(n + 1 for n in range(start, len(lines)) if "/* Guilty */" in lines[n])


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """Gives a folder with both drivers, built with those options of `amdvi-lab module`."""
    built = {}

    def build_with(*options):
        if options not in built:
            folder = tmp_path_factory.mktemp("driver")
            shutil.copy(SOURCE / "sloppy.c", folder)
            shutil.copy(CHECKOUT / "tests/guest/unusual_dma.c", folder)
            (folder / "Kbuild").write_text("obj-m += sloppy.o unusual_dma.o\n")
            result = lab("module", *options, folder, timeout=7200)
            assert result.returncode == 0, result.stderr.decode()
            built[options] = folder
        return built[options]

    return build_with


def driver_for(driver, kernel):
    return driver("--kernel", kernel) if kernel else driver()


@pytest.mark.kernel_warning(".")
@pytest.mark.parametrize(
    ("kernel", "mode"),
    [
        *((None, mode) for mode in MODES),
        pytest.param("debian:trixie", "lazy", marks=long),
        pytest.param(NEWEST, "strict", marks=long),
        pytest.param(NEWEST, "passthrough", marks=long),
    ],
)
def test_each_mistake_is_one_finding_with_its_line(boot, driver, kernel, mode):
    vm = boot(kernel=kernel, check_dma=True, append=MODES[mode], share=driver_for(driver, kernel))
    for bug, (rule, words) in BUGS.items():
        vm.shell(LOAD.format(bug))
        # Linux itself warns of some bad unmaps.
        found = [each for each in by_cause(vm.take_findings()) if each.rule != "kernel-warning"]
        assert [finding.rule for finding in found] == [rule], format_all(found)
        text = format_finding(found[0])
        assert re.match(r"FINDING: .*, in \w+ sloppy.c:\d+\n", text), text
        assert re.search(rf"#[0-3] +{bug} sloppy.c:{guilty_line(bug)}\n", text), text
        assert re.search(words, text), text

        vm.shell(LOAD.format("none"))
        assert vm.take_findings() == []


@pytest.mark.parametrize("kernel", [None, pytest.param("debian:trixie", marks=long)])
def test_exit_status_and_the_trace(driver, kernel, tmp_path):
    options = ["--check-dma", "--share", driver_for(driver, kernel)]
    options += ["--kernel", kernel] if kernel else []
    good = lab("run", *options, "sh", "-ec", LOAD.format("none"), timeout=600)
    assert good.returncode == 0
    assert re.fullmatch(rb"amdvi-lab: checker: no findings; .* DMA mappings\n", good.stderr)

    trace = tmp_path / "trace"
    bad = lab("run", *options, "--trace", trace, "sh", "-ec", LOAD.format("overrun"), timeout=600)
    later = lab("trace", "check", trace)
    assert (bad.returncode, later.returncode) == (123, 123)
    assert f"in overrun sloppy.c:{guilty_line('overrun')}".encode() in later.stdout
    assert later.stdout.split(b"\n\n")[0] in bad.stderr
    assert b"DMA beyond the mapped bytes" in lab("trace", "report", trace).stdout

    (tmp_path / "known").write_text("dma-*:overrun\n")
    assert lab("trace", "check", trace, "--suppressions", tmp_path / "known").returncode == 0
    exposed = lab("trace", "check", trace, "--warn=dma-shared-page").stdout
    assert b"other objects of kmalloc" in exposed
    assert b"other objects of kmalloc" not in later.stdout


def functions_of(finding):
    return {frame.function for stack in finding.stacks for frame in stack}


def findings_for(vm, way):
    vm.shell(UNUSUAL.format(way), timeout=600)
    return vm.take_findings()


@pytest.mark.kernel_warning("taints kernel")
def test_child_device_with_the_name_of_its_pci_function(boot, driver):
    vm = boot(check_dma=True, share=driver())
    assert findings_for(vm, "namesake") == []


@pytest.mark.kernel_warning("taints kernel")
def test_page_that_was_sent_may_be_freed_by_anyone(boot, driver):
    vm = boot(check_dma=True, share=driver())
    assert findings_for(vm, "sent_page") == []
    assert [warning.rule for warning in vm.take_warnings()] == ["dma-late-unmap"]


@long
def test_tcp_transfers_through_igb_on_four_cpus(boot):
    """TCP may free a page on one CPU just after igb has let go of its packet on another."""
    vm = boot(check_dma=True, cpus=4, devices=["igb", "igb"], load=["igb"])
    vm.shell(CONNECT_PORTS)
    count = 200 * soak.FACTOR
    transfers = vm.run("dma-load", "stream", "1", str(count), "1", "1M", timeout=3 * count)
    assert len(transfers.text.splitlines()) == count
    assert vm.take_findings() == []


@pytest.mark.kernel_warning(".")
@pytest.mark.parametrize(
    "kernel",
    [None, pytest.param("debian:bookworm", marks=long), pytest.param(NEWEST, marks=long)],
)
def test_frees_in_batches(boot, driver, kernel):
    vm = boot(kernel=kernel, check_dma=True, share=driver_for(driver, kernel))
    for way in ("freed_tail_page", "freed_in_bulk"):
        (found,) = findings_for(vm, way)
        assert (found.rule, way in functions_of(found)) == ("dma-freed-memory", True)


@pytest.mark.kernel_warning("taints kernel")
@pytest.mark.parametrize(
    ("way", "mode"),
    [
        ("many_buffers", "passthrough"),
        pytest.param("one_buffer_many_times", "passthrough", marks=long),
        pytest.param("one_buffer_many_times", "lazy", marks=long),
    ],
)
def test_overrun_among_140000_mappings(boot, driver, way, mode):
    vm = boot(check_dma=True, append=MODES[mode], share=driver())
    (found,) = findings_for(vm, way)
    assert (found.rule, "overrun" in functions_of(found)) == ("dma-out-of-bounds", True)


@pytest.mark.kernel_warning("taints kernel", "IO_PAGE_FAULT")
def test_one_bug_is_one_finding_and_two_are_two(boot, driver):
    vm = boot(check_dma=True, share=driver())
    bugs = {"leak_in_each_queue": 1, "unmap_in_the_midst": 1, "two_leaks": 2, "two_strays": 2}
    assert {way: len(by_cause(findings_for(vm, way))) for way in bugs} == bugs


@pytest.mark.kernel_warning(".")
def test_bzimage_with_only_kallsyms(boot, driver, tmp_path):
    image = shutil.copy(build.artifact("bzimage"), tmp_path)
    vm = boot(kernel=image, check_dma=True, share=driver())
    for bug in ("freed_object", "freed_page"):
        vm.shell(LOAD.format(bug))
        (found,) = by_cause(vm.take_findings())
        assert (found.rule, bug in functions_of(found)) == ("dma-freed-memory", True)


TRACING = "mount -t tracefs none /sys/kernel/tracing || true; cd /sys/kernel/tracing\n"
TRACERS = {
    "function-graph": """
        echo 'dma_* *iommu* nvme_*map* *pci*probe' >set_ftrace_filter
        echo function_graph >current_tracer
        """,
    "kretprobes": """
        for name in dma_unmap_page_attrs dma_map_page_attrs iommu_map local_pci_probe; do
            echo "r $name" >>kprobe_events
        done
        echo 1 >events/kprobes/enable
        """,
}


@pytest.mark.kernel_warning(".")
@pytest.mark.parametrize("tracer", [pytest.param(name, marks=long) for name in TRACERS])
def test_tracer_that_replaces_return_addresses(boot, driver, tracer):
    """Our own kernel has neither tracer."""
    share = driver_for(driver, NEWEST)
    vm = boot(kernel=NEWEST, check_dma=True, append=MODES["strict"], share=share)
    vm.shell(TRACING + TRACERS[tracer], timeout=600)
    vm.shell("dd if=/dev/nvme0n1 of=/dev/null bs=64K count=16 iflag=direct")
    vm.shell(LOAD.format("none"))
    vm.shell("grep -q dma_unmap_page_attrs /sys/kernel/tracing/trace")
    assert vm.take_findings() == []

    vm.shell(LOAD.format("overrun"))
    (found,) = vm.take_findings()
    assert {"overrun", "sloppy_probe", "do_syscall_64"} <= functions_of(found)


@pytest.mark.kernel_warning(".")
def test_plain_check_takes_a_fault_for_no_finding(boot, driver):
    vm = boot(share=driver())
    vm.shell(LOAD.format("never_mapped"))
    assert (vm.take_findings(), vm.counters()["aborted"]) == ([], 1)


@pytest.mark.vm(check_dma=True)
@pytest.mark.kernel_warning("IO_PAGE_FAULT", "callbacks suppressed")
def test_device_in_user_space_may_fault(vm):
    vm.shell("morsel-demo; morsel-selftest unmap_stops_dma")


def is_of_virtio_scsis_events(finding):
    """A bug of Linux's, described in docs/sanitizer.md. No test needs it to stay unfixed."""
    is_in_driver = any(re.match("virtscsi_.*event", name) for name in functions_of(finding))
    return is_in_driver and finding.rule == "dma-freed-memory"


def test_igb_and_virtio_carry_data_and_unbind_with_no_finding(boot):
    devices = ["igb", "virtio-net", "virtio-blk,size=8M"]
    vm = boot(check_dma=True, devices=devices, load=["igb"], append=MODES["strict"])
    vm.shell(CONNECT_PORTS)
    before = vm.counters()["requests"]
    vm.run("dma-load", "stream", "2", "1", "16", "16K")
    vm.shell(
        """
        head -c 1m /dev/urandom >/tmp/data
        dd if=/tmp/data of=/dev/vda bs=64K oflag=direct
        dd if=/dev/vda bs=64K count=16 iflag=direct | cmp - /tmp/data
        """
    )
    assert vm.counters()["requests"] - before > 512, "the data did not pass the IOMMU"
    vm.shell(mixed_load.REBIND)
    assert vm.take_findings() == []


@long
@pytest.mark.kernel_warning(".")
@pytest.mark.parametrize(
    ("kernel", "mode", "cards"),
    [
        (None, "lazy", ("igb", "e1000e")),
        (None, "strict", ("e1000", "virtio-net")),
        (None, "passthrough", ("igb", "e1000e")),
        (NEWEST, "lazy", ("igb", "e1000e")),
        (NEWEST, "strict", ("e1000", "virtio-net")),
        (NEWEST, "passthrough", ("igb", "virtio-net")),
    ],
    ids=str,
)
def test_linuxs_own_drivers(boot, kernel, mode, cards):
    vm = boot(kernel=kernel, check_dma=True, append=MODES[mode], **mixed_load.machine(cards))
    mixed_load.one_round(vm)
    others = [finding for finding in vm.take_findings() if not is_of_virtio_scsis_events(finding)]
    assert others == [], format_all(others)
    late = {warning.title for warning in vm.take_warnings() if warning.rule == "dma-late-unmap"}
    assert "igb" in cards or not late, "only igb is known to free a packet before its unmap"


@long
@pytest.mark.parametrize("way", ["kexec-self", "reboot -f", "echo mem >/sys/power/state"])
def test_no_mapping_is_held_against_the_next_kernel(way):
    read = "dd if=/dev/nvme0n1 of=/dev/null bs=64K count=4 iflag=direct"
    options = ["--check-dma", "--reboots"]
    # After a suspend, the same kernel goes on with the command.
    options += [] if "power" in way else [f"--after-reboot={read}"]
    result = lab("run", *options, "sh", "-ec", f"{read}; {way}; {read}", timeout=600)
    assert result.returncode == 0, result.stderr.decode()


def who_complains(driver, bug):
    """A cell for each of the other three ways to find it."""
    folder = driver("--debug-kernel")
    with Vm(VmConfig(debug_kernel=True, append="iommu.strict=1", share=folder)) as vm:
        vm.shell("dmesg -c; echo 1 >/sys/kernel/debug/dma-api/all_errors")
        log = vm.shell(f"{LOAD.format(bug)}; dmesg", timeout=600)
    return ["Yes" if sign in log else "No" for sign in ("DMA-API:", "KASAN", "IO_PAGE_FAULT")]


@long
def test_table_of_other_tools_is_what_they_find(driver):
    rows = (" | ".join([f"| `{bug}`", *who_complains(driver, bug), "Yes |"]) for bug in BUGS)
    table = "\n".join(rows)
    assert table in (CHECKOUT / "docs/sanitizer.md").read_text(), f"it should have:\n{table}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --check-dma --iommu stock", "--check-dma needs --iommu shared"),
        ("run --check-dma --hypervisor debian:xen", "does not go with --hypervisor"),
        ("run --stop-at fault", "--stop-at needs --gdb"),
        ("run --gdb --stop-at finding", "--stop-at finding needs --check"),
        ("run --gdb --stop-at lunch", "--stop-at takes finding or fault, not 'lunch'"),
        ("module --kernel bzImage .", "--kernel takes debian:SUITE"),
        ("module --kernel debian:trixy .", "'trixy' is not one of Debian's suites"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in error_line(lab(*arguments.split()), 2)


def test_guest_that_is_no_linux_is_refused(tmp_path):
    (tmp_path / "disk").write_bytes(bytes(510) + b"\x55\xaa")
    result = lab("run", "--check-dma", "--no-agent", "--kernel", tmp_path / "disk")
    assert "DMA API cannot be found" in error_line(result, 2)
