# SPDX-License-Identifier: GPL-2.0-or-later
"""Our patches as a maintainer would try them: sparse, switched off, and Linux's own selftests."""

import os
import re
import subprocess

import pytest

from amdvi_lab.build import kernel, kselftests
from amdvi_lab.paths import locked

SELFTESTS = {
    "iommufd": "./iommufd",
    "khugepaged": "mkswap /dev/nvme0n1 && swapon /dev/nvme0n1 && ./khugepaged",
    "mkdirty": "./mkdirty",
    "pkey_sighandler_tests": "./pkey_sighandler_tests",
    # Root's run would want hugetlbfs, which neither kernel has. It goes on in a child.
    "protection_keys": "su user -c ./protection_keys | grep -A9 'all tests OK'",
    "soft-dirty": "./soft-dirty",
    "split_huge_page_test": "./split_huge_page_test",
    "transhuge-stress": "./transhuge-stress -d 10",
    "uffd-stress": "./uffd-stress anon 20 4 && ./uffd-stress shmem 20 4 && echo ok 1",
    "uffd-unit-tests": "./uffd-unit-tests",
}
# TAP's lines, and the words of the programs that predate it
VERDICT = re.compile(r"(?m)^(?:not )?ok \d+.*|^Testing .*|^.*(?:OK|Fail|Skip)\b.*|^.*PASSED.*")


def test_sparse_is_quiet_on_our_files():
    kernel.RECIPE.ensure()
    ours = kernel.TREE.overlay()
    sources = [name for name in ours if name.endswith(".c")]
    with locked(kernel.RECIPE.name):
        make = ["make", f"O={kernel.TREE.home() / 'build'}", "C=2"]
        output = subprocess.run(
            [*make, *(name[:-1] + "o" for name in sources)],
            cwd=kernel.TREE.prepare(),
            env=os.environ | kernel.ENVIRONMENT | {"MAKEFLAGS": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=True,
        ).stdout

    about_ours = [line for line in output.splitlines() if any(name in line for name in ours)]
    assert [line for line in about_ours if re.search("warning|error", line)] == []
    assert sum("CHECK" in line for line in about_ours) == len(sources)


@pytest.mark.long
def test_kernel_works_with_morsels_switched_off(boot, nvme_round_trip):
    vm = boot(kernel=kernel.SWITCHED_OFF.ensure() / "kernel")
    nvme_round_trip(vm, 4)
    assert b"needs CONFIG_MORSEL" in vm.run("morsel-demo", check=False).stderr


def verdicts(vm, name):
    vm.put(kselftests.RECIPE.ensure() / name, f"/tmp/{name}")
    result = vm.run("sh", "-c", f"cd /tmp; {SELFTESTS[name]} 2>&1", check=False, timeout=1200)
    # khugepaged prints a dot for each half second that it waits.
    return result.status, VERDICT.findall(re.sub(r"\.{3,}", "...", result.text))


@pytest.mark.long
@pytest.mark.parametrize("name", SELFTESTS)
def test_linuxs_selftest_cannot_tell_our_kernel_from_its_own(boot, name):
    # iommufd's mock IOMMU works only where it is the only one.
    machine = {"memory": "2G", "iommu": "none" if name == "iommufd" else "shared"}
    theirs = verdicts(boot(kernel=kernel.UNPATCHED.ensure() / "kernel", **machine), name)
    ours = verdicts(boot(**machine), name)
    failed = sum(line.startswith("not ok") for line in ours[1])
    print(f"{name}: status {ours[0]}, {len(ours[1])} verdicts, {failed} not ok")
    assert ours == theirs
    assert any(re.search(r"^ok|done$|OK|PASSED", line) for line in ours[1])
