# SPDX-License-Identifier: GPL-2.0-or-later
"""Numbers that the guest's kernel and the harness repeat, held to the core's headers."""

import re
import subprocess

import pytest

from amdvi_lab import profile
from amdvi_lab.build import core
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.trace import facts, layout, masks, records, show

PRELUDE = """
#include <inttypes.h>
#include <stdio.h>
#include "trace/tracer.h"
typedef uint64_t u64;
#define BIT_ULL AVI_BIT
#define GENMASK_ULL AVI_BITS
"""


@pytest.fixture
def evaluate(tmp_path):
    """Has the C compiler work out expressions, with the core's headers."""

    def evaluate(expressions, declarations=""):
        lines = "".join(f'printf("%" PRIu64 " ", (uint64_t)({each}));' for each in expressions)
        source = f"{PRELUDE}{declarations}\nint main(void) {{ {lines} }}"
        glib = subprocess.check_output(["pkg-config", "--cflags", "glib-2.0"], text=True).split()
        argv = ["cc", f"-I{core.HOME}", *glib, "-xc", "-", "-o", tmp_path / "numbers"]
        subprocess.run(argv, input=source, text=True, check=True)
        values = map(int, subprocess.check_output([tmp_path / "numbers"]).split())
        return dict(zip(expressions, values, strict=True))

    return evaluate


def only_file(folder, pattern):
    (path,) = (CHECKOUT / folder).rglob(pattern)
    return path.read_text()


def enumerators(header, name):
    body = re.search(rf"enum {name} {{(.*?)}}", (core.HOME / header).read_text(), re.S)[1]
    return [each for each in re.findall(r"(?m)^ +(AVI_\w+)", body) if not each.endswith("_COUNT")]


def test_markers_in_the_guests_kernel(evaluate):
    kinds = re.search(r"(?s)enum iommu_marker {.*?};", only_file("guest-kernel", "*-markers.h"))[0]
    sender = only_file("guest-kernel", "amd/markers.c")
    defines = "\n".join(re.findall(r"(?m)^#define \w+\s.*$", sender))
    marker = re.search(r"(?ms)^struct marker {.*?^};", sender)[0]
    same = {
        name.replace("AVI_", "IOMMU_"): name
        for name in enumerators("formats/markers.h", "AviMarkerKind")
    }
    assert set(re.findall(r"IOMMU_MARK_\w+", kinds)) == set(same)
    same |= {
        "MMIO_MARKERS_OFFSET": "AVI_REG_MARKERS",
        "MODEL_SIGNATURE": "AVI_MARKER_SIGNATURE",
        **{f"MARKERS_{name}": f"AVI_MARKERS_{name}" for name in ("WANTED", "PORT", "SIGNATURE")},
        **{f"MARKER_{name}": f"AVI_MARKER0_{name}" for name in ("GUEST", "ID", "PASID")},
        "MARKER_TEXT_SIZE": "AVI_MARKER_SIZE - AVI_MARKER_TEXT",
        "sizeof(struct marker)": "AVI_MARKER_SIZE",
        "offsetof(struct marker, text)": "AVI_MARKER_TEXT",
    }
    values = evaluate([*same, *same.values()], f"{kinds}\n{defines}\n{marker}")
    assert {name: values[name] for name in same} == {
        name: values[ours] for name, ours in same.items()
    }


@pytest.mark.parametrize(
    ("header", "name", "copy", "lacks"),
    [
        ("trace/record.h", "AviRecordKind", layout.Kind, 0),
        ("formats/hardware.h", "AviOpcode", records.Opcode, 0),
        ("formats/hardware.h", "AviEventCode", records.Event, 0),
        ("formats/markers.h", "AviMarkerKind", records.Action, 1),  # text
        ("formats/request.h", "AviRequestKind", records.Request, 0),
        ("cache/command.h", "AviInjection", records.Injection, 1),  # nothing
        ("walk/journal.h", "AviStage", records.Stage, 0),
        ("device/observer.h", "AviLogResult", records.LogResult, 0),
    ],
)
def test_enumerations_in_the_harness(evaluate, header, name, copy, lacks):
    spelled_out = {
        "ATS": "TRANSLATION",
        "DROPPED": "DROP",
        "NARROWED": "NARROW",
        "DELAYED": "DELAY",
        "STRIPPED_OF_PDE": "STRIP_PDE",
    }
    ours = evaluate(enumerators(header, name)[lacks:])
    assert sorted(ours.values()) == sorted(copy)
    for enumerator, value in ours.items():
        assert enumerator.endswith("_" + spelled_out.get(copy(value).name, copy(value).name))


def test_record_layout_in_the_harness(evaluate):
    expected = {
        "AVI_RECORD_SIZE": layout.SIZE,
        "AVI_PAYLOAD_OFFSET": layout.PAYLOAD_OFFSET,
        "AVI_NO_PASID": layout.NO_PASID,
        "AVI_NO_CPU": layout.NO_CPU,
        "AVI_NAMES_NO_DOMAIN": layout.NAMES_NO_DOMAIN,
        "AVI_NAMES_NO_DEVICE": layout.NAMES_NO_DEVICE,
        "AVI_MARK_TEXT": layout.TEXT_MARKER,
        "avi_pack_lookup((AviLookup) { .flags = AVI_LOOKUP_MADE })": layout.LOOKUP_MADE,
        "avi_pack_lookup((AviLookup) { .flags = AVI_LOOKUP_PAGE_HIT })": layout.LOOKUP_PAGE_HIT,
        "AVI_PREFETCH1_INVAL": masks.PREFETCH_INVALIDATES,
        **{f"AVI_FLAG_{name}": 1 << bit for bit, name in enumerate(show.FAULT_FLAGS)},
    }
    for name, (dtype, offset) in layout.RECORD.fields.items():
        member = re.sub(r"word(\d)", r"words[\1]", name)
        expected[f"offsetof(AviRecord, {member})"] = offset
        expected[f"sizeof(((AviRecord *)0)->{member})"] = dtype.itemsize
    assert evaluate(list(expected)) == expected


def test_registers_that_findings_name(evaluate):
    names = "DEVICE_TABLE COMMAND_BASE CONTROL COMMAND_HEAD COMMAND_TAIL EVENT_HEAD STATUS PPR_HEAD"
    offsets = evaluate([f"AVI_REG_{name}" for name in names.split()])
    assert [*offsets.values()] == [*facts.REGISTERS]


def test_feature_bits_in_the_harness(evaluate):
    rows = re.findall(
        r'{ "([\w-]+)", (AVI_EFR_\w+), "[^"]*"(?:, (\w+), (\w+))? }',
        (core.HOME.parent / "qemu/properties.c").read_text(),
    )
    values = evaluate(sorted({part for row in rows for part in row[1:] if part}))
    ours = {name: [values[part] for part in parts if part] for name, *parts in rows}

    copies = {flag.property: [1 << flag.bit] for flag in profile.FLAGS if flag.property}
    for size in profile.SIZES:
        copies[size.property] = [(1 << size.width) - 1 << size.shift, size.least, size.most]
    assert copies == ours


def test_each_keyword_of_the_checker_has_its_words():
    source = "".join(path.read_text() for path in core.CHECKER.glob("[!t]*/*.c"))
    for words in facts.KEYWORDS.values():
        assert [keyword for keyword in words if f'"{keyword}"' not in source] == []
    reasons = re.findall(r'"([a-z0-9-]+)"', only_file("hw/dma-check", "nearest-miss.c"))
    assert len(reasons) > 20
    assert set(reasons) <= set(facts.KEYWORDS["why"])
    assert set(re.findall(r'AVI_ADD_FACT\([&\w]+, "(\w+)"', source)) <= set(facts.WORDINGS)
