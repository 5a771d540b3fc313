# SPDX-License-Identifier: GPL-2.0-or-later
"""Mutants of the calls that map, unmap, attach and free.

A call gets wrong rights, a wrong size or a wrong address, or is left out, or frees too early.
"""

import re
from collections.abc import Iterator

from amdvi_lab.bench.mutants.c_source import Call
from amdvi_lab.bench.mutants.sites import Change, File, Path, Site

TAKES_A_RANGE = re.compile(r"(?:^|_)(?:un)?map(?:_|$)|set_prot|install_leaf|(?:alloc|free)_iova")
UPDATES = re.compile(
    r"(?:^|_)unmap(?:_|$)|detach_device|(?:set|clear|update)_dte|clone_alias|modify_irte"
    r"|(?:update|clear)_gcr3|clear_entries|remove_pdom_dev_pasid"
)
# What a device could reach or use, and not the kernel's own records of that
FREES = re.compile(
    r"iommu_(?:free|put)_pages|free_iova|pdom_id_free|free_irte|free_gcr3|unpin|deinit|domain_free"
)
# Their names match those above, but they are not about the IOMMU's mappings.
UNRELATED = re.compile(
    r"trace_|debug|mark|swiotlb|kmap|vmap|bitmap|mmio|dma_direct|dma_common|dma_buf|irq_domain|check"
)
ERROR_LABEL = re.compile(r"\w*(?:err|fail|unwind|undo|out_(?:free|unmap|unpin|detach))\w*:")
ERROR_CHECK = re.compile(r"if \((?:unlikely\()?(?:ret|rc|err|IS_ERR\(.*?\))(?: < 0)?\)")

# By the parameter's name: the operator, the wrong argument, and when that differs
READ_WRITE = "(IOMMU_READ | IOMMU_WRITE)"
WRONG_ARGUMENTS = {
    **dict.fromkeys(
        ("prot", "iommu_prot"),
        (
            ("more-rights", f"({{0}}) | {READ_WRITE}", f"~({{0}}) & {READ_WRITE}"),
            ("fewer-rights", "({0}) & ~IOMMU_WRITE", "({0}) & IOMMU_WRITE"),
        ),
    ),
    **dict.fromkeys(
        ("size", "len", "length"),
        (
            ("larger", "({0}) + PAGE_SIZE", "1"),
            ("smaller", "({0}) - PAGE_SIZE", "({0}) > PAGE_SIZE"),
        ),
    ),
    **dict.fromkeys(("paddr", "phys", "oa"), (("other-page", "({0}) + PAGE_SIZE", "1"),)),
    **dict.fromkeys(("iova", "dma_addr"), (("other-iova", "({0}) + PAGE_SIZE", "1"),)),
}


def _wrong_arguments(file: File, call: Call) -> Iterator[Change]:
    for name, span in file.arguments(call).items():
        given = file.text(span)
        for operator, wrong, matters in WRONG_ARGUMENTS.get(name, ()):
            # An address that is passed by reference is a result.
            if not given.startswith("&"):
                yield Change(operator, ((span, wrong.format(given)),), matters.format(given))


def _is_unwinding(file: File, path: Path) -> bool:
    for block, statement in path:
        before = (file.text(other) for other in block[: block.index(statement)])
        labels = [text for text in before if text.endswith(":")]
        if ERROR_CHECK.match(file.text(statement)) or (labels and ERROR_LABEL.match(labels[-1])):
            return True
    return False


def _omissions(file: File, call: Call, path: Path) -> Iterator[Change]:
    """Drops or moves a call, but only if its result is unused."""
    block, statement = path[-1]
    frees = FREES.search(call.callee)
    if statement.start != call.start or not (frees or UPDATES.search(call.callee)):
        return
    yield Change("no-unwind" if _is_unwinding(file, path) else "no-free" if frees else "no-update")
    for before in file.can_precede(block, statement) if frees else ():
        if any(UPDATES.search(other.callee) for other in file.source.calls(before)):
            yield Change("early-free", copy=(before.start, file.text(statement)))
            break


def sites(file: File) -> Iterator[Site]:
    for function, call, path in file.calls():
        if file.is_flush(call) or UNRELATED.search(call.callee):
            continue
        changes = [*_omissions(file, call, path)]
        changes += _wrong_arguments(file, call) if TAKES_A_RANGE.search(call.callee) else ()
        if changes:
            yield Site(function, call, changes)
