# SPDX-License-Identifier: GPL-2.0-or-later
"""The cases of guest-image/selftests."""

import re

from amdvi_lab.paths import CHECKOUT


def cases(name):
    source = (CHECKOUT / "guest-image/selftests" / name).read_text()
    return [
        f"{test} {order}".strip()
        for each_order, test in re.findall(r"(?m)^TEST(_EACH_ORDER)?\((\w+)\)", source)
        for order in (range(4) if each_order else [""])
    ]


def run_case(vm, case):
    vm.run("morsel-selftest", *case.split())
    assert vm.shell("cd /sys/class/misc/morsel; cat pages tables").split() == ["0", "0"], "leaked"
