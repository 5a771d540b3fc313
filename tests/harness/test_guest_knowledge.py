# SPDX-License-Identifier: GPL-2.0-or-later
"""What the lab learns from a kernel's image, and that it says so whenever a part is missing."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from amdvi_lab import build
from amdvi_lab.build import prebuilt
from amdvi_lab.guests import disassembly, dma_api, layouts, orc, tracers
from amdvi_lab.guests.description import ESSENTIAL, Description
from amdvi_lab.guests.elf import Elf, Symbol
from amdvi_lab.guests.flush_arguments import RangeForm
from amdvi_lab.guests.kernel import Kernel
from amdvi_lab.guests.knowledge import NO_DMA_API, NO_SLABS, NO_UNWIND_DATA, Knowledge
from amdvi_lab.guests.linux import unchecked_in_linux
from amdvi_lab.guests.linux_image import LinuxImage, symbols_of
from lab import error_line, lab

NEWEST_VERSION = 7, 3
SUITES = [
    pytest.param("bookworm", marks=pytest.mark.long),
    pytest.param("trixie", marks=pytest.mark.long),
    "trixie-backports",
]


@pytest.fixture(scope="module")
def open_elf():
    with ExitStack() as files:
        yield lambda path: Elf(files.enter_context(path.open("rb")))


@pytest.fixture(scope="module")
def bzimage(open_elf):
    """Ours has kallsyms for its functions, and no types."""
    elf = open_elf(build.artifact("bzimage"))
    return elf, symbols_of(elf)


@pytest.fixture(scope="module", params=SUITES)
def debian(open_elf, request):
    """With BTF, ORC, and kallsyms for its variables too"""
    elf = open_elf(prebuilt.kernel_in(Path(f"debian:{request.param}")))
    return elf, symbols_of(elf), layouts_of(elf)


def layouts_of(elf, vmlinux=None, tree=None):
    return layouts.of_kernel(layouts.types_of_kernel(elf, vmlinux), vmlinux, tree)


def describe(elf, symbols, types=None):
    return Description(LinuxImage(elf, symbols), types or {}, layouts.no_type)


def renamed(bzimage, name):
    elf, symbols = bzimage
    assert any(symbol.name == name for symbol in symbols)
    return describe(elf, [s._replace(name="renamed") if s.name == name else s for s in symbols])


# Only types give these. Without them a page's pins or a PASID's process are not compared, and a
# gather's range is not read.
ONLY_FROM_TYPES = {"folio-pincount", "sva", "gather"}
# A kernel may well lack these: one is for morsels, and one for peer-to-peer DMA.
OPTIONAL = {"shared-table", "sg-dma-flags"}


def offsets(description):
    wanted = layouts.ROWS.keys() - ONLY_FROM_TYPES
    return {key: row for key, row in description.keys.items() if key in wanted}


def forbid_disassembly(monkeypatch):
    monkeypatch.setattr(disassembly, "Cs", lambda *_: pytest.fail("it was disassembled"))


def test_kallsyms_tell_as_much_as_debug_information(bzimage, open_elf, monkeypatch):
    alone, kernel = describe(*bzimage), Kernel()
    assert (alone.lacks(), alone.dma_lacks()) == ([], [])
    elf, vmlinux = bzimage[0], kernel.symbols_file()
    assert layouts_of(elf) == {}
    types = layouts_of(elf, vmlinux, kernel.build_tree())
    # The rest takes a build tree, which a cache that was imported does not have.
    assert types.keys() >= {"modules", "module-regions", "module-symbols", "lists", "device-name"}
    if layouts.are_complete(types):
        forbid_disassembly(monkeypatch)
    assert offsets(describe(elf, symbols_of(elf, open_elf(vmlinux)), types)) == offsets(alone)


def test_kallsyms_tell_as_much_as_btf(debian, monkeypatch):
    elf, symbols, types = debian
    starts = {function.start for function in LinuxImage(elf, symbols).functions}
    alone = describe(elf, [symbol for symbol in symbols if symbol.address in starts])
    assert (alone.lacks(), alone.dma_lacks()) == ([], [])
    forbid_disassembly(monkeypatch)
    whole = offsets(describe(elf, symbols, types))
    unused = set() if "free_unref_folios" in {s.name for s in symbols} else {"folio-batch"}
    assert whole.keys() | OPTIONAL == layouts.ROWS.keys() - ONLY_FROM_TYPES - unused
    assert offsets(alone) == whole


def arguments_of(function, elf, symbols, vmlinux=None):
    image, types = LinuxImage(elf, symbols), layouts.types_of_kernel(elf, vmlinux)
    rows = Description(image, layouts.from_types(types), types).keys["flushing"]
    at = rows[::7].index(image.addresses[function]) * 7
    return rows[at + 1 : at + 7]


def test_dwarf_names_the_arguments_of_flush_functions(bzimage):
    row = arguments_of("amd_iommu_dev_flush_pasid_pages", *bzimage, Kernel().symbols_file())
    assert row == [RangeForm.LAST, 3, 4, 0, 0, 2]


def test_btf_names_the_arguments_of_flush_functions(debian):
    row = arguments_of("amd_iommu_iotlb_sync", *debian[:2])
    assert row == [RangeForm.GATHER, 2, 0, 0, 0, 0]


def test_each_offset_that_the_types_lack_is_missed(debian):
    """Disassembly must not fill the gap: the structure has changed in a way that we do not know."""
    elf, symbols, types = debian
    image = LinuxImage(elf, symbols)
    optional = set() if "free_unref_folios" in image.addresses else {"folio-batch"}
    for key in layouts.ROWS.keys() - optional - OPTIONAL - ONLY_FROM_TYPES:
        others = {k: row for k, row in types.items() if k != key}
        description = Description(image, others, layouts.no_type)
        assert description.lacks() + description.dma_lacks(), key


def test_orc_encoding_is_the_one_that_the_kernel_states(debian, monkeypatch):
    """The commonest entry is that of a call, with its frame at an offset from sp."""
    elf, symbols, types = debian
    rows = describe(elf, symbols, types).keys["rule-codes"]
    meanings = {rows[at]: rows[at + 1 : at + 4] for at in range(0, len(rows), 4)}
    codes = memoryview(elf.section(".orc_unwind").content).cast("H")[2::3].tolist()
    assert meanings[max(set(codes), key=codes.count)] == [1, 0, 0]

    monkeypatch.setattr(orc, "BY_HASH", {})
    monkeypatch.setattr(orc, "BEFORE_6_4", None)
    assert describe(elf, symbols, types).lacks() == [NO_UNWIND_DATA]


def test_unknown_orc_encoding_is_not_guessed():
    assert orc.rule_codes(b"", (6, 1))
    assert orc.rule_codes(bytes(20), NEWEST_VERSION) == orc.rule_codes(b"", ()) == []


UNUSUAL_TYPES = """
struct page { long flags[3]; union { struct { long lru; }; long compound_head; }; int _refcount; };
struct slab { long unused[2], slab_cache; };
struct kmem_cache { char *name; int object_size, size; };
enum mod_mem_type { MOD_INIT_TEXT = 1, MOD_TEXT };
struct module { long list; struct { int size; void *base; } mem[3]; };
"""
UNUSUAL_LAYOUTS = {
    "pages": [40, 32],
    "page-lru": [24],
    "slabs": [24, 16, 8],
    "slab-cache": [12, 0],
    "module-regions": [48, 40, 32, 24],
}


@pytest.fixture
def tree(tmp_path):
    """A build tree whose bzImage is ours, and whose headers are not Linux's."""
    (tmp_path / "include").mkdir()
    (tmp_path / "mm").mkdir()
    (tmp_path / "mm/slab.h").write_text(UNUSUAL_TYPES)
    (tmp_path / "mm/slab_common.c").write_text('#include "slab.h"\n')
    (tmp_path / "mm/.slab_common.o.cmd").write_text(
        "savedcmd_mm/slab_common.o := gcc -Wp,-MMD,mm/.slab_common.o.d -nostdinc -I./include -g"
        " -femit-struct-debug-baseonly -DNAME='\"mm\"' -c -o mm/slab_common.o mm/slab_common.c"
        " ; ./tools/objtool/objtool mm/slab_common.o\n"
    )
    (tmp_path / "arch/x86/boot").mkdir(parents=True)
    (tmp_path / "arch/x86/boot/bzImage").write_bytes(build.artifact("bzimage").read_bytes())
    subprocess.run(["strip", "-g", "-o", tmp_path / "vmlinux", Kernel().symbols_file()], check=True)
    return tmp_path


def test_types_come_from_the_build_tree_which_is_only_read(tree, monkeypatch):
    forbid_disassembly(monkeypatch)
    files = set(tree.rglob("*"))
    assert layouts.from_build_tree(tree, tree / "vmlinux") == UNUSUAL_LAYOUTS
    knowledge = Kernel(tree / "arch/x86/boot/bzImage").knowledge([], [])
    assert ";28;20\n" in knowledge.description.read_text()
    assert knowledge.dma_lacks == [
        NO_DMA_API,
        "struct scatterlist",
        "struct device",
        "struct folio_batch",
    ]
    assert set(tree.rglob("*")) == files


def test_build_tree_is_found_from_the_symbols_option(tree):
    lone = (tree / "arch/x86/boot/bzImage").rename(tree / "arch/bzImage")
    assert ";28;20\n" in Kernel(lone).knowledge([tree / "vmlinux"], []).description.read_text()


def test_header_that_changed_after_the_build_is_not_believed(tree):
    later = (tree / "vmlinux").stat().st_mtime + 1
    os.utime(tree / "mm/slab.h", (later, later))
    assert layouts.from_build_tree(tree, tree / "vmlinux") == {}


def test_tree_that_cannot_compile_leaves_the_kernel_checkable(tree):
    (tree / "mm/slab.h").unlink()
    knowledge = Kernel(tree / "arch/x86/boot/bzImage").knowledge([], [])
    assert (knowledge.lacks, knowledge.dma_lacks) == ([], [])


def test_damaged_types_are_passed_over(tmp_path):
    (tmp_path / "vmlinux").write_bytes(Kernel().symbols_file().read_bytes()[:30_000_000])
    assert layouts.from_types(layouts.types_in_dwarf(tmp_path / "vmlinux")) == {}


# Our own kernel lacks these, or does not need them.
NOT_OF_OURS = {"free_unref_page", "dma_pool_create", "free_unref_page_list", "__free_pages_ok"}


@pytest.mark.parametrize("name", [name for name in dma_api.FUNCTIONS if name not in NOT_OF_OURS])
def test_renamed_hook_is_missed(bzimage, name):
    lacks = renamed(bzimage, name).dma_lacks()
    # A function that has had several names is reported by its first.
    (need,) = (n for n in (*dma_api.ESSENTIAL, *dma_api.WANTED) if name in n.names.split())
    assert f"{need.names.split()[0]}()" in lacks
    # Without any part of the API itself, the sanitizer would accuse drivers that are right.
    assert NO_DMA_API in lacks or not name.startswith("dma_")


@pytest.mark.parametrize("name", sorted(NOT_OF_OURS))
def test_renamed_hook_of_another_version_is_missed(name):
    version = (6, 1)
    newer = {
        "free_unref_folios",
        "dma_pool_create_node",
        "free_frozen_pages",
        "__free_frozen_pages",
    }
    functions = {*dma_api.FUNCTIONS} - newer
    needs = *dma_api.ESSENTIAL, *dma_api.WANTED
    assert dma_api.missing(needs, functions, version) == []
    assert len(dma_api.missing(needs, functions - {name}, version)) == 1


@pytest.mark.parametrize(
    ("function", "part"),
    [
        ("vmalloc_to_page", "page refcounts"),
        ("vmemmap_populate", "page refcounts"),
        ("page_frag_free", "page refcounts"),
        ("page_frag_free", "struct page"),
        ("device_match_name", "struct device"),
        ("dma_direct_map_sg", "struct scatterlist"),
        ("sg_init_table", "struct scatterlist"),
        ("kfree", NO_SLABS),
        ("kmem_cache_size", NO_SLABS),
        ("slab_kmem_cache_release", NO_SLABS),
        ("find_module_all", "module list"),
        ("__module_text_address", "module list"),
        ("add_kallsyms", "module list"),
        ("napi_consume_skb", NO_DMA_API),
    ],
)
def test_part_that_is_learnt_from_a_function_is_missed_without_it(bzimage, function, part):
    linux = renamed(bzimage, function)
    assert part in linux.lacks() + linux.dma_lacks()


@pytest.mark.parametrize("key", [key for key in disassembly.STABLE if key != "sg-dma-flags"])
def test_offset_that_the_code_does_not_use_is_not_assumed(bzimage, monkeypatch, key):
    row, function, members = disassembly.STABLE[key]
    monkeypatch.setitem(disassembly.STABLE, key, (row, function, {*members, (4000, 8)}))
    description = describe(*bzimage)
    assert key not in description.keys
    assert description.lacks() + description.dma_lacks()


@pytest.mark.parametrize("name", ["iommu_map_nosync", "iommu_map_sg", "nested_attach_device"])
def test_mappings_are_not_compared_without_each_call_that_changes_them(bzimage, name):
    description = renamed(bzimage, name)
    assert ("core-functions" in description.keys, f"{name}()" in description.lacks()) == (
        False,
        True,
    )


def assert_is_unchecked(linux, part):
    (what,) = unchecked_in_linux(Knowledge(lacks=linux.lacks()))
    assert part in what


@pytest.mark.parametrize("name", ESSENTIAL)
def test_renamed_function_of_the_checkers_is_unchecked(bzimage, name):
    assert_is_unchecked(renamed(bzimage, name), f"{name}()")


@pytest.mark.parametrize(
    ("method", "part"),
    [
        ("_frame_pointers", "unwind data"),
        ("_pages", "page refcounts"),
        ("_modules", "module list"),
    ],
)
def test_missing_layout_is_unchecked(bzimage, monkeypatch, method, part):
    monkeypatch.setattr(Description, method, lambda _: {})
    assert_is_unchecked(describe(*bzimage), part)


def test_kernel_without_any_symbols_is_inconclusive(tmp_path):
    """Without kallsyms' table of digits, its names cannot be found."""
    image = build.artifact("kernel").read_bytes()
    digits = b"\0".join(b"%d" % digit for digit in range(10))
    assert digits in image
    (tmp_path / "kernel").write_bytes(image.replace(digits, digits[::-1]))
    result = lab("run", "--check", "--kernel", tmp_path / "kernel", "true", timeout=600)
    assert (result.returncode, b"kernel's names" in result.stderr) == (122, True), result.stderr


@pytest.mark.parametrize("tracer", tracers.TRACERS, ids=lambda tracer: tracer.trampolines[0])
def test_renamed_trampoline_is_missed(tracer):
    assert tracers.missing({tracer.hooks[0]: 1, tracer.trampolines[0]: 2}) == []
    assert tracers.missing({tracer.hooks[0]: 1, "renamed": 2}) == [tracer.trampolines[0]]


@pytest.mark.parametrize(
    "sign",
    [
        pytest.param("__initstub__kmod_pci__403_7012_pci_realloc_setup_params0", id="full"),
        pytest.param("dma_direct_map_page.llvm.1234567890", id="thin"),
        pytest.param("dma_direct_map_page.lto_priv.0", id="gcc"),
    ],
)
def test_link_time_optimisation_is_refused(bzimage, sign):
    elf, symbols = bzimage
    linux = describe(elf, [*symbols, Symbol(LinuxImage(*bzimage).functions[100].start + 1, sign)])
    assert linux.dma_lacks() == [NO_DMA_API]
    assert "hooks" not in linux.keys


def run_with_renamed(name, folder):
    vmlinux = build.artifact("kernel").with_name("vmlinux")
    rename = "--strip-debug", "--redefine-sym", f"{name}=renamed"
    subprocess.run(["objcopy", *rename, vmlinux, folder / "vmlinux"], check=True)
    return lab("run", "--check-dma", "--kernel", folder / "vmlinux", "true", timeout=600)


def test_run_is_refused_if_the_dma_api_was_renamed(tmp_path):
    refusal = error_line(run_with_renamed("dma_pool_free", tmp_path), 2)
    assert "DMA API cannot be found; it lacks or has renamed dma_pool_free()" in refusal


def test_run_is_inconclusive_if_an_allocator_was_renamed(tmp_path):
    result = run_with_renamed("kfree", tmp_path)
    assert (result.returncode, b"kfree()" in result.stderr) == (122, True), result.stderr.decode()
