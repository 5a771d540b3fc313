# SPDX-License-Identifier: GPL-2.0-or-later
"""Our patches as a maintainer would try them: by parts, one by one, and with sparse."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest

import planted
from amdvi_lab.build import kernel, parts
from amdvi_lab.build.job import Job, parallelism
from amdvi_lab.build.tree import PATCHED_FILE
from amdvi_lab.paths import locked

# Every set of parts that `choose` can give
CHOICES = sorted(
    {
        tuple(part.name for part in parts.choose(names))
        for count in range(1, len(parts.NAMES) + 1)
        for names in combinations(parts.NAMES, count)
    }
)
NAMED_FILE = re.compile(r'(?m)^(?:#include|source) [<"]([^>"]+)')
# Linux uses these two, and Debian 12's sparse lacks the one and cannot evaluate the other.
SPARSE = "sparse -D__typeof_unqual__=__typeof__ '-D__builtin_strlen(s)=(sizeof(s)-1)'"
FORMATS = "drivers/iommu/generic_pt/fmt"
# For each header that a patch may change without any file that includes it
USER_OF = {
    "include/linux/iommu.h": "drivers/iommu/iommu.c",
    "drivers/iommu/iommu-pages.h": "drivers/iommu/amd/iommu.c",
    "drivers/iommu/generic_pt/iommu_pt.h": f"{FORMATS}/iommu_amdv1.c",
    "drivers/iommu/generic_pt/kunit_iommu_pt.h": f"{FORMATS}/kunit_iommu_amdv1.c",
    f"{FORMATS}/x86_64.h": f"{FORMATS}/iommu_x86_64.c",
    f"{FORMATS}/vtdss.h": f"{FORMATS}/iommu_vtdss.c",
    f"{FORMATS}/riscv.h": f"{FORMATS}/iommu_riscv64.c",
}
SMALL_TREE = kernel.tree_with(["planted"], variant="small")
WITHOUT_MORSELS = kernel.Variant("small-kernel", SMALL_TREE, ("small", *parts.configs(["planted"])))
# With every patch, and none of our options
SWITCHED_OFF = kernel.Variant("small-off-kernel", replace(kernel.TREE, variant="off"), ("small",))


@pytest.mark.parametrize("names", CHOICES, ids="+".join)
def test_parts_apply_to_pristine_files_and_name_no_file_of_another(names):
    tree = kernel.tree_with(names)
    with locked(kernel.RECIPE.name):
        files = tree.patched_files()
    files |= {name: path.read_bytes() for name, path in tree.overlay().items()}

    absent = kernel.TREE.overlay().keys() - files.keys()
    for name, content in files.items():
        for named in NAMED_FILE.findall(content.decode()):
            places = {
                os.path.normpath(Path(top, named)) for top in ("", "include", Path(name).parent)
            }
            assert not places & absent, name
    if "morsels" not in names:
        assert [name for name, content in files.items() if b"morsel" in content.lower()] == []


def test_amd_driver_knows_nothing_of_morsels():
    with locked(kernel.RECIPE.name):
        files = kernel.TREE.patched_files()
    files |= {name: path.read_bytes() for name, path in kernel.TREE.overlay().items()}
    driver = {name: text for name, text in files.items() if name.startswith("drivers/iommu/amd/")}
    assert "drivers/iommu/amd/demand_paging.c" in driver
    assert [name for name, text in driver.items() if b"morsel" in text.lower()] == []


def sources_for(patch, overlay):
    """The C files that a patch changes, that use its headers, or that it adds to a makefile."""
    text = patch.read_text()
    sources = set()
    for name in PATCHED_FILE.findall(text):
        sources.add(USER_OF.get(name, name))
        if Path(name).name == "Makefile":
            for word in " ".join(re.findall(r"(?m)^\+(?!\+)(.*)", text)).split():
                added = str(Path(name).parent / word)
                sources |= {ours for ours in overlay if ours.startswith(f"{added}/")}
                sources |= {added.removesuffix(".o") + ".c"} & overlay.keys()
    return sorted(name for name in sources if name.endswith(".c"))


def without_debug_info(*configs):
    """For objects that are compiled and never run"""
    return re.sub(r"(?m)^CONFIG_DEBUG_INFO.*\n", "", kernel.fragment(*configs))


def symbols(objects, *options):
    listing = subprocess.check_output(
        ["nm", "--format=just-symbols", *options, *objects], text=True
    )
    return set(listing.split())


@pytest.mark.long
def test_each_patch_compiles_and_uses_nothing_from_a_later_one(tmp_path):
    applied, build = tmp_path / "patches", tmp_path / "build"
    applied.mkdir()
    build.mkdir()
    steps = [
        (part, patch) for part in parts.PARTS for patch in sorted(part.patches.glob("*.patch"))
    ]
    config = without_debug_info(*kernel.USUAL, "kunit")
    overlay, compiled, unresolved = {}, set(), {}
    tree = replace(SMALL_TREE, patch_directory=applied, parts=(), overlay=lambda: overlay)

    with locked(WITHOUT_MORSELS.name) as lock:
        job = Job("each-patch", lock)
        for number, (part, patch) in enumerate(steps):
            shutil.copy(patch, applied / f"{number:03}.patch")
            overlay |= part.overlay()
            source = tree.prepare()
            make = ["make", "-C", str(source), f"O={build}", f"-j{parallelism()}"]
            touched = PATCHED_FILE.findall(patch.read_text())
            if not number or any(Path(name).name == "Kconfig" for name in touched):
                dropped = kernel.configure(job, make, source, build, config)

            objects = [Path(name).with_suffix(".o") for name in sources_for(patch, overlay)]
            assert objects, f"{patch.name} gives nothing to compile"
            options = {"cwd": build, "env": kernel.ENVIRONMENT}
            job.run(f"{part.name}/{patch.name}", *make, "KCFLAGS=-Werror", *objects, **options)
            read = "".join((build / o.with_name(f".{o.name}.cmd")).read_text() for o in objects)
            for header in (name for name in touched if name.endswith(".h")):
                assert f"/{Path(header).name} " in read, f"USER_OF needs a line for {header}"

            compiled |= {build / name for name in objects}
            unresolved[patch] = symbols(compiled, "-u") - symbols(compiled, "-g", "--defined-only")

        # A name that no pristine file has is ours, and would not link before it is defined.
        pristine = replace(tree, is_patched=False).patched_files()

    def words(contents):
        return {word.decode() for text in contents for word in re.findall(rb"\w+", text)}

    ours = words(path.read_bytes() for path in kernel.TREE.inputs()) - words(pristine.values())
    ours &= symbols(compiled, "-g", "--defined-only")
    assert "morsel_fault" in ours
    assert {patch.name: names & ours for patch, names in unresolved.items() if names & ours} == {}
    assert dropped == []
    assert {build / (name[:-1] + "o") for name in overlay if name.endswith(".c")} <= compiled


@pytest.mark.long
def test_markers_find_a_planted_bug_in_a_kernel_without_morsels(boot):
    read = "dd if=/dev/nvme0n1 of=/dev/null bs=64K count=1 iflag=direct"
    vm = boot(kernel=WITHOUT_MORSELS.recipe().ensure() / "kernel", append="iommu.strict=1")
    vm.shell(f"[ -c /dev/amdvi-mark ] && [ ! -e /dev/morsel ] && {read}")
    assert vm.take_findings() == []

    vm.shell(f"echo narrow-range >/sys/module/amd_iommu/parameters/planted_bug; {read}")
    findings = vm.take_findings()
    assert {finding.verdict for finding in findings} == {"revoked"}
    functions = [frame.function for frame in findings[0].command.stack]
    assert planted.function_with("narrow-range") in functions


def test_sparse_is_quiet_on_our_files():
    kernel.RECIPE.ensure()
    ours = kernel.TREE.overlay()
    sources = [name for name in ours if name.endswith(".c")]
    with locked(kernel.RECIPE.name):
        make = ["make", f"O={kernel.TREE.home() / 'build'}", "C=2", f"CHECK={SPARSE}"]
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
    vm = boot(kernel=SWITCHED_OFF.recipe().ensure() / "kernel")
    nvme_round_trip(vm, 4)
    assert b"needs CONFIG_MORSEL" in vm.run("morsel-demo", check=False).stderr


@pytest.mark.long
def test_patched_files_compile_with_our_options_switched_off(tmp_path):
    """The kernel of the last test is too small to have most of them."""
    patches = "".join(patch.read_text() for patch in kernel.TREE.patches())
    sources = {name for name in PATCHED_FILE.findall(patches) if name.endswith(".c")}
    objects = [tmp_path / f"{name.removesuffix('.c')}.o" for name in sorted(sources)]
    with locked(SWITCHED_OFF.name) as lock:
        job, source = Job("switched-off-files", lock), SWITCHED_OFF.tree.prepare()
        make = ["make", "-C", str(source), f"O={tmp_path}", f"-j{parallelism()}"]
        # The option for nesting is upstream's, and two of the files need it.
        config = without_debug_info("base", "nesting")
        assert kernel.configure(job, make, source, tmp_path, config) == []
        targets = [path.relative_to(tmp_path) for path in objects]
        options = {"cwd": tmp_path, "env": kernel.ENVIRONMENT}
        job.run("compiling", *make, "KCFLAGS=-Werror", *targets, **options)
    assert [name for name in symbols(objects, "-u") if "morsel" in name] == []
