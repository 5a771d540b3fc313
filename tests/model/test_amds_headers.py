# SPDX-License-Identifier: GPL-2.0-or-later
"""The registers against AMD's own headers for an IOMMU, which Linux has in its GPU driver."""

import re
from functools import cache, reduce
from operator import or_

import pytest

import layouts as hw
from amdvi_lab.build import kernel

HEADERS = "drivers/gpu/drm/amd/include/asic_reg/nbio"
ALL = 2**64 - 1
# Those that hold whatever software writes, by AMD's name
PLAIN = {
    "DEVTBL_BASE": 0x0,
    "CMD_BASE": 0x8,
    "EVENT_BASE": 0x10,
    "PPR_BASE": 0x38,
    "EXCL_BASE": 0x20,
    "EXCL_LIM": 0x28,
    "GA_LOG_BASE": 0xE0,
    "CMD_BUF_HDPTR": 0x2000,
    "CMD_BUF_TAILPTR": 0x2008,
    "EVENT_BUF_HDPTR": 0x2010,
    "EVENT_BUF_TAILPTR": 0x2018,
    "PPR_BUF_HDPTR": 0x2030,
    "PPR_BUF_TAILPTR": 0x2038,
}
# Controls of features that the model lacks, or that AMD does not explain
NOT_MODELLED = re.compile(r"(?i)TLPT|SMIF|PPRQ|EVENTQ|DTE_SEG|auto_resp|MARC|DVM|prefetch")


@cache
def defines(header):
    text = (kernel.TREE.unpacked() / HEADERS / f"nbio_7_0_{header}.h").read_text()
    found = re.findall(r"(?m)^#define (?:mm)?IOMMU_MMIO_(\w+) +(0x\w+?)L?$", text)
    return {name: int(value, 16) for name, value in found}


def fields_of(register):
    """Masks by name. AMD declares each half of a register apart."""
    pattern = re.compile(rf"{register}_([01])__(?!Reserved)(\w+)_MASK")
    matches = ((pattern.fullmatch(name), mask) for name, mask in defines("sh_mask").items())
    return {match[2]: mask << 32 * int(match[1]) for match, mask in matches if match}


def reset_value(register):
    return sum(defines("default")[f"{register}_{half}_DEFAULT"] << 32 * half for half in (0, 1))


@pytest.mark.parametrize(("name", "offset"), PLAIN.items())
def test_register_has_amds_reset_value_and_fields(launch, name, offset):
    rig = launch(profile="full")
    assert rig.get(offset) == reset_value(name)
    rig.set(offset, ALL)
    assert rig.get(offset) == reduce(or_, fields_of(name).values())


def test_control_has_amds_reset_value_and_fields(launch):
    rig = launch(profile="full")
    assert rig.get(hw.CONTROL) == reset_value("CNTRL")
    fields = fields_of("CNTRL")
    # Later parts have further controls, and select 2,048 interrupts with bit 43.
    amds = reduce(or_, fields.values()) & ~(1 << 43)
    rig.set(hw.CONTROL, amds & ~hw.IOMMU_EN)
    modelled = sum(mask for name, mask in fields.items() if not NOT_MODELLED.search(name))
    assert rig.get(hw.CONTROL) == modelled & ~hw.IOMMU_EN
