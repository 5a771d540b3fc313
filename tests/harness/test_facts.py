# SPDX-License-Identifier: GPL-2.0-or-later
"""The words for a finding's typed facts."""

import pytest

from amdvi_lab.trace.facts import in_words
from amdvi_lab.trace.layout import NO_PASID

OWED = {"device": 0x28, "domain": 3, "pasid": NO_PASID, "address": 0x2000, "shift": 13}
WAIT = ", and a completion wait"
STORE = {"level": 0, "address": 0x18, "before": 1, "after": 5}
SLAB = {"address": 0x1048, "offset": 8, "object_size": 64, "is_own": 0}


@pytest.mark.parametrize(
    ("name", "fact", "words"),
    [
        ("store", STORE | {"kind": "register"}, "0x5 to the control register, which held 0x1"),
        ("store", STORE | {"kind": "gcr3"}, "GCR3 word at 0x18 went from 0x1 to 0x5"),
        ("owed", OWED | {"kind": "dte"}, "INVALIDATE_DEVTAB_ENTRY for 00:05.0" + WAIT),
        (
            "owed",
            OWED | {"kind": "ats"},
            "INVALIDATE_IOTLB_PAGES for 00:05.0, 0x2000-0x3fff" + WAIT,
        ),
        (
            "owed",
            OWED | {"kind": "gcr3", "pasid": 0, "shift": 0},
            "INVALIDATE_IOMMU_PAGES with PDE for domain 3 PASID 0, the whole range" + WAIT,
        ),
        (
            "sent",
            {"word0": 1, "word1": 2},
            "unknown command 0x0000000000000001 0x0000000000000002",
        ),
        (
            "note",
            {"software_bits": 1 << 11 | 1 << 53},
            "bit 11 is set, which Linux uses for soft-dirty tracking and the IOMMU reads as"
            " NextLevel; bit 53 is set, which a CPU ignores and the IOMMU reserves",
        ),
        (
            "below",
            {"kind": "list", "first": 0x10, "last": 0x1F, "size": 3, "rights": 2},
            "scatter list 0x10-0x1f (16 bytes, in a list of 3), from the device",
        ),
        (
            "access",
            {"kind": "read", "first": 0x10, "last": 0x1F, "stray": 0x18},
            "read of 16 bytes at 0x10; the stray part faulted",
        ),
        ("there", SLAB, "0x1048 is 8 bytes into another object of 64 bytes"),
        ("beside", SLAB | {"kind": "kmalloc-64"}, "its page has other objects of kmalloc-64"),
        ("why", "other-domain", "it names another domain"),
    ],
)
def test_fact(name, fact, words):
    assert in_words(name, fact) == words


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("why", "a sentence from an older trace"),
        ("mine", {"first": 1}),
        ("access", {"kind": "mine"}),
        ("access", 7),
        ("owed", OWED | {"kind": "ats", "shift": 1 << 60}),
        ("owed", OWED | {"kind": "ats", "address": "text"}),
    ],
)
def test_anything_else_stays_as_it_is(name, value):
    assert in_words(name, value) == value
