# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux's own tests give the same results with our series as without."""

import re

import pytest

import unpatched
from amdvi_lab.build import kconfig, kernel, kselftests, own
from lab import lab
from selftests import REFUSED_DMA

pytestmark = pytest.mark.long

# Linux has a driver for igb among its VFIO tests. A virtual function takes its card's driver.
ON_IGB = """
echo 8086 10c9 >/sys/bus/pci/drivers/vfio-pci/new_id
echo 8086 10ca >/sys/bus/pci/drivers/vfio-pci/new_id
echo 1 >/sys/module/vfio_pci/parameters/enable_sriov
./vfio_* $options $(basename /sys/bus/pci/drivers/vfio-pci/0000:*)
"""
SELFTESTS = {
    "iommufd": "./iommufd",
    "khugepaged": "mkswap /dev/nvme0n1 && swapon /dev/nvme0n1 && ./khugepaged",
    "mkdirty": "./mkdirty",
    "pkey_sighandler_tests": "./pkey_sighandler_tests",
    # As root it would reserve hugetlb pages. It goes on in a child, which the pipe waits for.
    "protection_keys": "su user -c ./protection_keys | cat",
    "soft-dirty": "./soft-dirty",
    "split_huge_page_test": "./split_huge_page_test",
    "transhuge-stress": "./transhuge-stress -d 10",
    "uffd-stress": "./uffd-stress anon 20 4 && ./uffd-stress shmem 20 4 && echo ok 1",
    "uffd-unit-tests": "./uffd-unit-tests",
    "vfio_dma_mapping_mmio_test": ON_IGB,
    "vfio_dma_mapping_test": ON_IGB,
    "vfio_iommufd_setup_test": ON_IGB,
    "vfio_pci_device_init_perf_test": ON_IGB,
    "vfio_pci_device_test": ON_IGB,
    # The storm copies 250 GiB, and would only run into its time-out.
    "vfio_pci_driver_test": f"options='-T memcpy_storm'{ON_IGB}",
    "vfio_pci_sriov_uapi_test": ON_IGB,
}
# TAP's lines, and the words of the programs that predate it
RESULT = re.compile(r"(?m)^(?:not )?ok \d+.*|^Testing .*|^.*(?:OK|Fail|Skip)\b.*|^.*PASSED.*")
KUNIT_MODULE = "iommu_pt_kunit_test.ko"
FORMATS = "amdv1", "x86_64", "vtdss", "riscv_64"


@pytest.fixture(scope="module")
def unpatched_kernel():
    return pristine_tree_with(())


def pristine_tree_with(parts):
    options = kconfig.read(unpatched.KCONFIG)
    return own.build_tree(unpatched.tree(), parts, options, needs_modules=True)


def machine_for(name):
    if name == "vfio_dma_mapping_test":
        pages = "hugepagesz=1G hugepages=1 hugepagesz=2M hugepages=1"
        return {"memory": "5G", "devices": ["igb"], "append": pages}
    if name.startswith("vfio_"):
        # The port leaves room for the virtual functions, which one test enables by itself.
        return {"memory": "3G", "devices": ["pcie-root-port,id=card", "igb,bus=card"]}
    # iommufd's mock IOMMU works only where it is the only one.
    return {"memory": "2G", "iommu": "none" if name == "iommufd" else "shared"}


def results(vm, name):
    vm.put(kselftests.RECIPE.ensure() / name, f"/tmp/{name}")
    script = f"cd /tmp; exec 2>&1; {SELFTESTS[name]}"
    result = vm.run("sh", "-c", script, check=False, timeout=1200)
    # khugepaged prints a dot for each half second that it waits.
    return result.status, RESULT.findall(re.sub(r"\.{3,}", "...", result.text))


@pytest.mark.kernel_warning("x86/PAT: iommufd")  # Its mock device offers RAM as if it were MMIO.
@REFUSED_DMA
@pytest.mark.parametrize("name", SELFTESTS)
def test_selftest_cannot_tell_our_kernel_from_its_own(boot, unpatched_kernel, name):
    theirs = results(boot(kernel=unpatched_kernel, **machine_for(name)), name)
    ours = results(boot(**machine_for(name)), name)
    failed = sum(line.startswith("not ok") for line in ours[1])
    print(f"{name}: status {ours[0]}, {len(ours[1])} results, {failed} not ok")
    assert ours == theirs
    assert any(re.search(r"^ok|done$|OK|PASSED", line) for line in ours[1])


def generic_pt_results(boot, module, cases="*", **kernel_options):
    """Each case's line. They count all IOMMU tables to find leaks, so the guest has no IOMMU."""
    machine = {"iommu": "none", "cpus": 1, "append": "log_buf_len=4M", "check": False}
    vm = boot(load=[f"kunit filter_glob=*.{cases}"], **machine, **kernel_options)
    vm.put(module, "/tmp/tests.ko")
    log = vm.run("sh", "-c", "insmod /tmp/tests.ko && dmesg", timeout=3600).text
    return re.findall(r"(?m)((?:not )?ok) \d+ (.*)$", log)


@pytest.mark.kernel_warning("Test should be marked slow")
def test_generic_pt_passes_all_its_unit_tests_with_our_series(boot):
    """There is nothing to compare with: as released, their leak check aborts them on SMP."""
    image = pristine_tree_with(["morsels"])
    modules = own.modules_of(image)
    module = next(modules.rglob(KUNIT_MODULE))
    results = generic_pt_results(boot, module, kernel=image, modules=modules)
    print(f"{len(results)} results")
    assert [case for result, case in results if result != "ok"] == []
    assert {("ok", f"{name}_iommu_test") for name in FORMATS} <= set(results)


def test_shared_tables_pass_their_unit_tests_on_the_debug_kernel(boot):
    """Under KASAN, upstream's own cases take over ten minutes."""
    module = kernel.DEBUG.ensure() / KUNIT_MODULE
    results = generic_pt_results(boot, module, "test_shared_*", debug_kernel=True)
    assert {result for result, _ in results} == {"ok"}
    # The mock format's pages are too small to be shared, so it skips them.
    passed = [case for _, case in results if re.fullmatch(r"test_shared_\w+", case)]
    assert len(passed) == 4 * len(FORMATS)


def test_pristine_tree_with_morsels_runs_the_demo():
    options = [f"--kconfig={option}" for option in unpatched.KCONFIG]
    tree = "--kernel-tree", unpatched.tree(), "--with", "morsels"
    result = lab("run", *tree, *options, "--check", "morsel-demo", timeout=3600)
    assert (result.returncode, result.stdout.count(b"\nok ")) == (0, 5), result.stderr.decode()
