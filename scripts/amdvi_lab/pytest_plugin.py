# SPDX-License-Identifier: GPL-2.0-or-later
"""Fixtures that give a test a guest, and fail it if its kernel or the checker complains.

def test_disk(vm):
    assert "nvme0n1" in vm.shell("ls /dev")

@pytest.mark.vm(append="iommu.strict=1")
@pytest.mark.kernel_warning("IO_PAGE_FAULT")
def test_bad_dma(vm): ...
"""

import re
import shlex
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from amdvi_lab.errors import LabError
from amdvi_lab.paths import launcher
from amdvi_lab.target import Target
from amdvi_lab.vm import Vm, VmConfig
from amdvi_lab.vm.drive import lent_drive

KERN_WARNING = 4
LOG_LINE = re.compile(r"(?m)^<(\d+)>(.*)$")
# Every boot grumbles about emulated firmware and timers. Of a boot's warnings, only these count.
BOOT_TROUBLE = re.compile(r"WARNING: CPU|BUG|Call Trace|(?i:iommu|AMD-Vi|DMAR|nvme|vfio|morsel)")
# A busy host can cause these at any time.
SLOW_HOST = (r"hrtimer: interrupt took", r"RT throttling", r"clocksource: ", r"DL replenish")
TEST_MODULE_LOADED = "morsel_test: loading test module"
INIT_STARTS = "Run /init as init process"
GUESTS = pytest.StashKey[list[Vm]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("amdvi-lab").addoption
    add("--vm-append", default="", metavar="TEXT", help="for guests whose test gives no `append`")
    add("--vm-cpus", type=int, metavar="N", help="for guests whose test gives no `cpus`")
    add("--vm-profile", metavar="NAME", help="for guests whose test gives no `profile`")
    add("--target", metavar="URL", help="a real machine for the `target` fixture; see --device")
    add("--device", metavar="PCI-ADDRESS", help="the drive of that machine that tests may borrow")
    add("--broken-tables", action="store_true", help="load the test module on that machine")
    add("--vm-debug-kernel", action="store_true", help="for guests whose test gives no `kernel`")
    add("--vm-keep", type=Path, metavar="DIR", help="where a failed test's console and trace go")


def _make_config(config: pytest.Config, options: dict[str, Any]) -> VmConfig:
    has_model = options.get("iommu", "shared") == "shared"
    defaults = {
        "check": has_model,
        "profile": config.getoption("vm_profile") if has_model else None,
        "append": config.getoption("vm_append"),
        "cpus": config.getoption("vm_cpus"),
        "debug_kernel": config.getoption("vm_debug_kernel") and "kernel" not in options,
    }
    return VmConfig(**defaults | options)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "vm(**options): the VmConfig of the `vm` fixture")
    config.addinivalue_line("markers", "kernel_warning(regex): a warning that the test may cause")
    if bool(config.getoption("target")) != bool(config.getoption("device")):
        raise pytest.UsageError("--target and --device go together")
    if config.getoption("target") and config.getoption("numprocesses", 0):
        raise pytest.UsageError("--target has one device, so its tests cannot run in parallel")


def _need_the_model(request: pytest.FixtureRequest) -> None:
    if url := request.config.getoption("target"):
        pytest.skip(f"it needs a guest on the model, and the target is {url}")


def _warnings_in(log: str) -> list[str]:
    return [text for priority, text in LOG_LINE.findall(log) if int(priority) % 8 <= KERN_WARNING]


def take_kernel_warnings(vm: Vm) -> list[str]:
    """Messages of warning level and above since the last call. Empties the kernel's log."""
    boot, _, since = vm.run("dmesg", "-r", "-c").text.rpartition(INIT_STARTS)
    return [*filter(BOOT_TROUBLE.search, _warnings_in(boot)), *_warnings_in(since)]


class _SharedVm:
    """One VM at a time, kept for as long as tests want its configuration and leave it well."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._vm: Vm | None = None

    def get(self, config: VmConfig) -> Vm:
        if not (self._vm and self._vm.is_running and self._vm.config == config):
            self.close()
            self._vm = self._stack.enter_context(Vm(config))
        return self._vm

    def close(self) -> None:
        self._vm = None
        self._stack.close()


@pytest.fixture(scope="session")
def _shared_vm() -> Iterator[_SharedVm]:
    shared = _SharedVm()
    yield shared
    shared.close()


def _watch(request: pytest.FixtureRequest, vm: Vm) -> Vm:
    request.node.stash.setdefault(GUESTS, []).append(vm)
    return vm


@pytest.fixture
def vm(request: pytest.FixtureRequest, _shared_vm: _SharedVm) -> Vm:
    """A guest that neighbouring tests with the same `vm` marker share."""
    _need_the_model(request)
    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("vm"))):
        options |= marker.kwargs
    return _watch(request, _shared_vm.get(_make_config(request.config, options)))


@pytest.fixture
def boot(request: pytest.FixtureRequest) -> Iterator[Callable[..., Vm]]:
    """Boots a guest for this test alone, from VmConfig's fields."""
    _need_the_model(request)
    with ExitStack() as guests:
        yield lambda **options: _watch(
            request, guests.enter_context(Vm(_make_config(request.config, options)))
        )


@pytest.fixture(scope="session")
def _borrowed_machine(pytestconfig: pytest.Config) -> Iterator[Target]:
    from amdvi_lab.hardware import borrow

    url, device, module = map(pytestconfig.getoption, ("target", "device", "broken_tables"))
    with borrow(url, device, load_test_module=module) as machine:
        yield machine


@pytest.fixture
def target(request: pytest.FixtureRequest) -> Iterator[Target]:
    """The machine of --target, or else `vm`. Its `device` is a drive that is with vfio-pci."""
    if not request.config.getoption("target"):
        with lent_drive(request.getfixturevalue("vm")) as guest:
            yield guest
        return

    machine = request.getfixturevalue("_borrowed_machine")
    # The log is the owner's, so it is not emptied.
    earlier = set(_warnings_in(machine.run("dmesg", "-r").text))
    yield machine
    warnings = [w for w in _warnings_in(machine.run("dmesg", "-r").text) if w not in earlier]
    _fail_on_warnings(request.node, [w for w in warnings if BOOT_TROUBLE.search(w)])


def _fail_on_warnings(item: pytest.Item, warnings: list[str]) -> None:
    allowed = [pattern for mark in item.iter_markers("kernel_warning") for pattern in mark.args]
    allowed += [*SLOW_HOST, TEST_MODULE_LOADED]
    if unexpected := [w for w in warnings if not any(re.search(p, w) for p in allowed)]:
        pytest.fail("the guest kernel warned:\n" + "\n".join(unexpected), pytrace=False)


def _fail_on_findings(guest: Vm) -> None:
    if guest.is_running and guest.config.check and (found := guest.take_findings()):
        from amdvi_lab.trace.findings import format_all

        pytest.fail(f"the checker has findings:\n\n{format_all(found)}", pytrace=False)


def _keep_evidence(item: pytest.Item, guest: Vm) -> str:
    shell = [launcher(), "run", *guest.config.options()]
    parent = item.config.getoption("vm_keep")
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        name = re.sub(r"\W+", "-", item.name)[:60]
        folder = Path(tempfile.mkdtemp(prefix=f"amdvi-lab-{name}-", dir=parent)).absolute()
        lines = [f"kept: {path}" for path in guest.keep(folder)]
    except (OSError, LabError) as error:
        lines = [f"could not keep the console and trace: {error}"]
    return "\n".join([*lines, f"for a shell in the same configuration: {shlex.join(shell)}"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
        for guest in item.stash.get(GUESTS, []):
            _fail_on_findings(guest)
            _fail_on_warnings(item, take_kernel_warnings(guest) if guest.is_running else [])
    except BaseException as error:
        for guest in item.stash.get(GUESTS, []):
            item.add_report_section("call", "guest console", guest.console_excerpt())
            if isinstance(error, Exception | pytest.fail.Exception):
                item.add_report_section("call", "guest", _keep_evidence(item, guest))
            # Whatever state it is in, the next test must not inherit it.
            guest.is_running = False
        raise
