# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux's own selftests for what our patches touch, linked statically for the guest."""

from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import kernel
from amdvi_lab.build.job import Job, parallelism
from amdvi_lab.build.recipe import Recipe

MM_HELPERS = "mm/vm_util.c", "mm/hugepage_settings.c"
VFIO_LIBRARY = (
    "-Ivfio/lib/include",
    "vfio/lib/iommu.c",
    "vfio/lib/iova_allocator.c",
    "vfio/lib/libvfio.c",
    "vfio/lib/sysfs.c",
    "vfio/lib/vfio_pci_device.c",
    "vfio/lib/vfio_pci_driver.c",
    "vfio/lib/drivers/dsa/dsa.c",
    "vfio/lib/drivers/igb/igb.c",
    "vfio/lib/drivers/ioat/ioat.c",
    "vfio/lib/drivers/nv_falcon/nv_falcon.c",
    "-I../../include",
    "-luuid",
)
# Each program, with what it is linked against
PROGRAMS = {
    "iommu/iommufd.c": ("-lcap",),
    "mm/khugepaged.c": MM_HELPERS,
    "mm/mkdirty.c": MM_HELPERS,
    "mm/pkey_sighandler_tests.c": (*MM_HELPERS, "mm/pkey_util.c"),
    "mm/protection_keys.c": (*MM_HELPERS, "mm/pkey_util.c"),
    "mm/soft-dirty.c": MM_HELPERS,
    "mm/split_huge_page_test.c": MM_HELPERS,
    "mm/transhuge-stress.c": MM_HELPERS,
    "mm/uffd-stress.c": (*MM_HELPERS, "mm/uffd-common.c"),
    "mm/uffd-unit-tests.c": (*MM_HELPERS, "mm/uffd-common.c"),
    "vfio/vfio_dma_mapping_mmio_test.c": VFIO_LIBRARY,
    "vfio/vfio_dma_mapping_test.c": VFIO_LIBRARY,
    "vfio/vfio_iommufd_setup_test.c": VFIO_LIBRARY,
    "vfio/vfio_pci_device_init_perf_test.c": VFIO_LIBRARY,
    "vfio/vfio_pci_device_test.c": VFIO_LIBRARY,
    "vfio/vfio_pci_driver_test.c": VFIO_LIBRARY,
    "vfio/vfio_pci_sriov_uapi_test.c": VFIO_LIBRARY,
}


def _build(job: Job, output: Path) -> None:
    host.ensure("kselftests")
    # We call gcc ourselves: their makefiles build every test, and need more libraries.
    source = kernel.UNPATCHED_TREE.unpacked()
    headers = kernel.UNPATCHED_TREE.home() / "headers"
    make = "make", f"O={headers}", f"-j{parallelism()}", "headers"
    job.run("exporting headers", *make, cwd=source, env=kernel.ENVIRONMENT)

    tests = source / "tools/testing/selftests"
    gcc = ["gcc", "-O2", "-static", "-mxsave", "-D_GNU_SOURCE=", "-U_FORTIFY_SOURCE"]
    gcc += [f"-I{source}", f"-I{tests}", f"-isystem{headers}/usr/include"]
    gcc += [f"-isystem{source}/tools/include/uapi"]
    for main, helpers in PROGRAMS.items():
        program = output / Path(main).stem
        job.run(f"compiling {program.name}", *gcc, main, *helpers, "-lm", "-o", program, cwd=tests)


RECIPE = Recipe("kselftests", kernel.UPSTREAM, lambda: [Path(__file__).resolve()], _build)
