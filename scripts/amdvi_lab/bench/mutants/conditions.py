# SPDX-License-Identifier: GPL-2.0-or-later
"""Mutants that negate an `if` of the IOMMU's driver which guards bits, edits or flushes."""

import re
from collections.abc import Iterator

from amdvi_lab.bench.mutants.c_source import Statement, statements_in
from amdvi_lab.bench.mutants.sites import EDITS, Change, File, Site

DRIVER = re.compile(r"drivers/iommu/(?:amd/(?:iommu|pasid|nested)\.c|generic_pt/)")
SETS_BITS = re.compile(r"\b(?:pte|entry|flags|new\S*|\S*data\[\d\]) [|&]= ")
# Negating a check for an error only makes the call fail. The others are constants, and the code
# that they turn off may not compile.
LEFT_ALONE = re.compile(
    r"\b(?:ret|rc|err)\b|IS_ERR|WARN|planted|IS_ENABLED|pt_feature|__builtin|_lg2|\bPT_[A-Z_]+\b"
)


def _matters(file: File, statement: Statement) -> bool:
    """Whether it guards the setting of bits, an edit or a flush, with no `if` or loop between"""
    plain = (inner for block in statement.blocks for inner in block if not inner.blocks)
    return any(
        file.has_flush(inner) or EDITS.search(text := file.text(inner)) or SETS_BITS.search(text)
        for inner in plain
    )


def sites(file: File) -> Iterator[Site]:
    for function in file.source.functions() if DRIVER.match(file.name) else ():
        for statement in statements_in(function.body):
            span = statement.condition
            if span and not LEFT_ALONE.search(file.text(span)) and _matters(file, statement):
                yield Site(function, span, [Change("negate")])
