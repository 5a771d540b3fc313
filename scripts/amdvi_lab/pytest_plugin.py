# SPDX-License-Identifier: GPL-2.0-or-later
"""Fixtures that give a test a guest, and fail it if the guest's kernel complains.

def test_disk(vm):
    assert "nvme0n1" in vm.shell("ls /dev")

@pytest.mark.vm(append="iommu.strict=1")
@pytest.mark.kernel_warning("IO_PAGE_FAULT")
def test_bad_dma(vm): ...
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from amdvi_lab.vm import Vm, VmConfig

KERN_WARNING = 4
LOG_LINE = re.compile(r"(?m)^<(\d+)>(.*)$")
# Every boot grumbles about emulated firmware and timers. Of a boot's warnings, only these count.
BOOT_TROUBLE = re.compile(r"WARNING: CPU|BUG|Call Trace|(?i:iommu|AMD-Vi|DMAR|nvme|vfio|morsel)")
# A busy host can cause these at any time.
SLOW_HOST = (r"hrtimer: interrupt took", r"RT throttling", r"clocksource: ", r"DL replenish")
INIT_STARTS = "Run /init as init process"
GUESTS = pytest.StashKey[list[Vm]]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "vm(**options): the VmConfig of the `vm` fixture")
    config.addinivalue_line("markers", "kernel_warning(regex): a warning that the test may cause")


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
    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("vm"))):
        options |= marker.kwargs
    return _watch(request, _shared_vm.get(VmConfig(**options)))


@pytest.fixture
def boot(request: pytest.FixtureRequest) -> Iterator[Callable[..., Vm]]:
    """Boots a guest for this test alone, from VmConfig's fields."""
    with ExitStack() as guests:
        yield lambda **options: _watch(request, guests.enter_context(Vm(VmConfig(**options))))


def _fail_on_warnings(item: pytest.Item, guest: Vm) -> None:
    allowed = [pattern for mark in item.iter_markers("kernel_warning") for pattern in mark.args]
    allowed += SLOW_HOST
    warnings = take_kernel_warnings(guest) if guest.is_running else []
    if unexpected := [w for w in warnings if not any(re.search(p, w) for p in allowed)]:
        pytest.fail("the guest kernel warned:\n" + "\n".join(unexpected), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
        for guest in item.stash.get(GUESTS, []):
            _fail_on_warnings(item, guest)
    except BaseException:
        for guest in item.stash.get(GUESTS, []):
            item.add_report_section("call", "guest console", guest.console_excerpt())
            # Whatever state it is in, the next test must not inherit it.
            guest.is_running = False
        raise
