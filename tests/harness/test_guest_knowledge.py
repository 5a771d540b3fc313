# SPDX-License-Identifier: GPL-2.0-or-later
"""What the lab learns from a kernel's image, and that it says so whenever a part is missing."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from amdvi_lab import build
from amdvi_lab.build import prebuilt
from amdvi_lab.guests import dma_api, tracers
from amdvi_lab.guests.description import ESSENTIAL, LinuxImage
from amdvi_lab.guests.elf import Elf, Symbol
from amdvi_lab.guests.knowledge import NO_DMA_API, NO_SLABS, Knowledge
from amdvi_lab.guests.linux import unchecked_in_linux
from lab import error_line, lab

LAYOUTS = "pages", "slabs", "modules", "module-regions", "module-symbols", "module-unwind-table"
LAYOUTS += "device-name", "page-lru", "folio-batch", "slab-cache", "sg-pointers", "lists"
NEWEST_VERSION = 7, 3


@pytest.fixture(scope="module")
def open_elf():
    with ExitStack() as files:
        yield lambda path: Elf(files.enter_context(path.open("rb")))


@pytest.fixture(scope="module")
def bzimage(open_elf):
    """Ours has kallsyms for its functions, and no types."""
    return LinuxImage(open_elf(build.artifact("bzimage")), None)


def with_symbols(linux, symbols):
    changed = LinuxImage(linux._image, None)
    changed._symbols = symbols
    return changed


def renamed(linux, name):
    assert any(symbol.name == name for symbol in linux._symbols)
    symbols = [s._replace(name="renamed") if s.name == name else s for s in linux._symbols]
    return with_symbols(linux, symbols)


def layouts(linux):
    return {key: linux.keys.get(key) for key in LAYOUTS}


def test_kallsyms_tell_as_much_as_debug_information(bzimage, open_elf):
    vmlinux = open_elf(build.artifact("kernel").with_name("vmlinux"))
    with_dwarf = LinuxImage(bzimage._image, vmlinux)
    assert (bool(with_dwarf._structs), bool(bzimage._structs)) == (True, False)
    assert layouts(bzimage) == layouts(with_dwarf)
    assert (bzimage.lacks(), bzimage.dma_lacks()) == ([], [])


@pytest.mark.long
@pytest.mark.parametrize("suite", ["bookworm", "trixie", "trixie-backports"])
def test_kallsyms_tell_as_much_as_btf(open_elf, suite):
    whole = LinuxImage(open_elf(prebuilt.kernel_in(Path(f"debian:{suite}"))), None)
    starts = {function.start for function in whole.functions}
    bare = with_symbols(whole, [symbol for symbol in whole._symbols if symbol.address in starts])
    bare._structs = {}
    assert all(layouts(whole).values())
    assert layouts(bare) == layouts(whole)
    assert (bare.lacks(), bare.dma_lacks()) == ([], [])


# Our own kernel lacks these, or does not need them.
NOT_OF_OURS = {
    *("dma_map_phys", "dma_unmap_phys", "dma_iova_link", "dma_iova_unlink", "dma_iova_destroy"),
    *("dma_need_unmap", "dma_pool_create_node", "kfree_nolock", "free_frozen_pages"),
    *("__free_frozen_pages", "free_unref_page_list", "__free_pages_ok"),
}


@pytest.mark.parametrize("name", [name for name in dma_api.FUNCTIONS if name not in NOT_OF_OURS])
def test_renamed_hook_is_missed(bzimage, name):
    lacks = renamed(bzimage, name).dma_lacks()
    assert f"{name}()" in lacks
    # Without any part of the API itself, the sanitizer would accuse drivers that are right.
    assert NO_DMA_API in lacks or not name.startswith("dma_")


@pytest.mark.parametrize("name", sorted(NOT_OF_OURS))
def test_renamed_hook_of_another_version_is_missed(name):
    is_old = name in ("free_unref_page_list", "__free_pages_ok")
    version = (6, 1) if is_old else NEWEST_VERSION
    gone = {"free_unref_folios"} if is_old else {"free_unref_page", "dma_pool_create"}
    functions = {*dma_api.FUNCTIONS} - gone
    needs = *dma_api.ESSENTIAL, *dma_api.WANTED
    assert dma_api.missing(needs, functions, version) == []
    assert len(dma_api.missing(needs, functions - {name}, version)) == 1


@pytest.mark.parametrize(
    ("function", "part"),
    [
        ("vmalloc_to_page", "page use counts"),
        ("vmemmap_populate", "page use counts"),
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
        ("_pages", "page use counts"),
        ("_modules", "module list"),
    ],
)
def test_missing_layout_is_unchecked(bzimage, monkeypatch, method, part):
    monkeypatch.setattr(LinuxImage, method, lambda _: {})
    assert_is_unchecked(with_symbols(bzimage, bzimage._symbols), part)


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
    start = bzimage.functions[100].start + 1
    linux = with_symbols(bzimage, [*bzimage._symbols, Symbol(start, sign)])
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
