# SPDX-License-Identifier: GPL-2.0-or-later
"""The cases of guest-image/tests/selftests, and the set-ups that they run in."""

import re
from dataclasses import dataclass, field

import pytest

from amdvi_lab.paths import CHECKOUT

# A refused DMA is logged, and many tests want one.
REFUSED_DMA = pytest.mark.kernel_warning("IO_PAGE_FAULT", "callbacks suppressed", "DMAR: ")
# Overrides --vm-append, since amd_iommu=pgtbl_v2 gives guest tables to VFIO and iommufd too.
ON_HOST_TABLES = {"append": ""}
HOST_TABLES = pytest.mark.vm(**ON_HOST_TABLES)
INTERFACES = {"vfio": "", "iommufd": "--iommufd"}
# The files whose cases need one dma-probe at most, and no option
IN_PROCESSES = "object.c", "mount.c", "walkers.c", "neighbours.c", "evict.c", "pins.c", "identity.c"
# Those that run on each approach
APPROACH_SUITE = "dma.c", "states.c", "uses.c"
PAGING = "paging.c", "pager-answers.c", "pager-lifetime.c", "paged-futexes.c", "seek.c"


def probes(count):
    """The devices to add, for a guest with that many dma-probes."""
    return ("dma-probe",) * (count - 1)


@dataclass(frozen=True)
class Setup:
    options: str  # of morsel-selftest
    machine: dict = field(default_factory=dict)


GUEST_TABLES = "--approach=2 --guest-tables --no-write-only"
APPROACHES = {
    "shared": Setup("--approach=1", ON_HOST_TABLES),
    "guest": Setup(GUEST_TABLES),
    "amd-mirror": Setup("--approach=3 --cpu-format", ON_HOST_TABLES),
    "intel-mirror": Setup("--approach=3", {"iommu": "intel"}),
}


def cases(*names, orders=range(4)):
    source = "".join(
        (CHECKOUT / "guest-image/tests/selftests" / name).read_text() for name in names
    )
    return [
        f"{test} {order}".strip()
        for each_order, test in re.findall(r"(?m)^TEST(_EACH_ORDER)?\((\w+)\)", source)
        for order in (orders if each_order else [""])
    ]


def _combined(machine, other):
    """The options of both, with the kernel arguments of both."""
    appends = [each["append"] for each in (machine, other) if "append" in each]
    return machine | other | ({"append": " ".join(appends)} if appends else {})


def in_setups(setups, *, alternate=False, **machine):
    """Gives a test `options` for each set-up and interface, and a `vm` to match.

    With `alternate`, each set-up gets one interface, and they take turns.
    """
    return pytest.mark.parametrize(
        "options",
        [
            pytest.param(
                f"{setup.options} {option}",
                id=f"{name}-{interface}",
                marks=pytest.mark.vm(**_combined({"devices": probes(2)} | machine, setup.machine)),
            )
            for s, (name, setup) in enumerate(setups.items())
            for i, (interface, option) in enumerate(INTERFACES.items())
            if not alternate or s % len(INTERFACES) == i
        ],
    )


def assert_no_morsel_is_left(vm):
    assert vm.shell("cd /sys/class/misc/morsel; cat pages tables").split() == ["0", "0"], "leaked"


def run_case(vm, case, options="", user=None):
    result = vm.run("morsel-selftest", *options.split(), *case.split(), user=user)
    assert_no_morsel_is_left(vm)
    return result.text
