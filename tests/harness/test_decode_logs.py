# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab decode` of logs, in the forms that drivers print and people paste."""

import re

import pytest

from amdvi_lab.cli.decode import MAX_LOG
from amdvi_lab.decode import explain
from amdvi_lab.errors import UsageError
from amdvi_lab.trace import records, show
from lab import error_line, lab

LOGGED = "[   12.500000] AMD-Vi: Event logged"
DENIED = (
    "nvme 0000:01:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x000d address=0xf000 "
    "flags=0x0070]"
)
ILLEGAL = (
    f"{LOGGED} [ILLEGAL_DEV_TABLE_ENTRY device=0000:06:00.0 pasid=0x00000 address=0x7f000 "
    "flags=0x0080]"
)
XEN = "(XEN) AMD-Vi: IO_PAGE_FAULT: 0000:00:11.0 d3 addr 00000000ab120000 flags 0x70 PE RW PR"
OLD_XEN = "(XEN) AMD-Vi: IO_PAGE_FAULT: domain = 2, device id = 0x0701, fault address = 0xab1200"
FAILED_MAP = "dma_mapping_error() was not checked"

FORMS = {
    DENIED: ["write at 0xf000 by device 0000:01:00.0", "domain 13", "(PR RW PE)", "direction"],
    DENIED.replace("0x0070", "0x0050"): ["read at 0xf000", "denies that access"],
    f"{LOGGED} [IO_PAGE_FAULT device=05:00.0 domain=0x0002 address=0x0000000000003000 "
    "flags=0x0000]": ["read at 0x3000 by device 05:00.0", "nothing is mapped"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0001 address=0x7f001000 flags=0x0027]": [
        "The write at",
        "PASID 1, in guest tables, as a user",
    ],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0001 address=0x7f001000 flags=0x0007]": ["The read at"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0001 address=0x20 flags=0x0000]": ["null address"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0001 address=0xffe21000 flags=0x0020]": ["was unmapped or"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0001 address=0xffff888001200000 flags=0x0010]": [
        "bad level",
        "virtual address",
    ],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0000 address=0x1 flags=0x0090]": ["reserved bit"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0000 address=0xfffffffdf8000000 flags=0x0008]": [
        "The interrupt at",
        "interrupt table",
    ],
    ILLEGAL: ["read at 0x7f000 by device 0000:06:00.0 met an illegal", "control register"],
    f"{LOGGED} [INVALID_DEVICE_REQUEST device=0000:00:14.5 pasid=0x00000 address=0xfdf8000000 "
    "flags=0x0a00]": ["device 0000:00:14.5", "aborts them all"],
    f"{LOGGED} [INVALID_DEVICE_REQUEST device=03:00.0 address=0x1000 flags=0x0100]": ["allow ATS"],
    f"{LOGGED} [IOTLB_INV_TIMEOUT device=0000:0a:00.0 address=0x100123450]": [
        "no answer by device 0000:0a:00.0",
        "pci=noats",
    ],
    f"{LOGGED} [DEV_TAB_HARDWARE_ERROR device=0000:02:00.0 address=0x5000 flags=0x0200]": [
        "reach the device table at 0x5000, for device 0000:02:00.0",
        "master abort",
    ],
    f"{LOGGED} [PAGE_TAB_HARDWARE_ERROR device=0000:02:00.0 pasid=0x0004 address=0x5000 "
    "flags=0x0400]": ["a page table", "domain 4", "target abort"],
    f"{LOGGED} [COMMAND_HARDWARE_ERROR address=0x5000 flags=0x0600]": ["ring", "data error"],
    f"{LOGGED} [ILLEGAL_COMMAND_ERROR address=0x5010]": ["halted on an illegal command at 0x5010"],
    f"{LOGGED} [INVALID_PPR_REQUEST device=0000:02:00.0 pasid=0x00003 address=0x5000 flags=0x0200 "
    "tag=0x001]": ["page request at 0x5000", "PASID 3"],
    f"{LOGGED} [RMP_PAGE_FAULT device=0000:02:00.0, vmg_tag=0x0000, gpa=0x5000, flags_rmp=0x0001, "
    "flags=0x0020]": ["at 0x5000", "secure nested paging"],
    XEN: ["write at 0xab120000 by device 0000:00:11.0", "Xen's domain 3", "read-only"],
    f"{OLD_XEN}, flags = 0x20": ["write at 0xab1200 by device 07:00.1", "Xen's domain 2"],
    OLD_XEN: ["access at 0xab1200", "if the line was cut"],
    "(XEN) AMD-Vi: INVALID_DEV_REQUEST 00000800 8a000000 f8000040 000000fd": [
        "at 0xfdf8000040 by device 08:00.0",
        "aborts them all",
    ],
    "AMD-Vi: Completion-Wait loop timed out": ["completion wait did not finish", "ATS"],
    "(XEN) AMD IOMMU 0000:00:00.2: completion wait taking too long": ["did not finish"],
    "AMD-Vi: Command buffer timeout": ["stayed full"],
    "AMD-Vi: IOMMU Event log restarting": ["overflowed"],
    "AMD-Vi: [Firmware Bug]: IOAPIC[4] not in IVRS table": ["not remapped"],
    "amd_iommu_report_page_fault: 190 callbacks suppressed": ["kept 190 more faults"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0001 address=0x0 flags=0x0000]": ["cleared"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0xffffffffffffffff flags=0x0010]": [FAILED_MAP],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0xffffffffffffffc0 flags=0x0030]": [FAILED_MAP],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0xffffffff flags=0x0020]": [FAILED_MAP],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0xffffffc0 flags=0x0020]": ["below 4 GiB"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0xffffff7000 flags=0x0020]": ["of 40 bits"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0x6b6b6b6b6b6b6b40 flags=0x0010]": ["poison"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0xb0001000 flags=0x0020]": ["peer-to-peer"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0xf6139068 flags=0x0020]": ["peer-to-peer"],
    f"{LOGGED} [IO_PAGE_FAULT domain=0x0002 address=0x7c20000000 flags=0x0020]": ["peer-to-peer"],
    "AMD-Vi: Unknown option - 'on'": ["amd_iommu=on does nothing"],
    "AMD-Vi: Unknown option - 'pt'": ["iommu=pt was meant"],
    "AMD-Vi: Unknown option - 'pgtbl_v3'": ["amd_iommu=pgtbl_v3 is not known"],
    "vfio-pci 0000:0b:00.3: Firmware has requested this device have a 1:1 IOMMU mapping, rejecting "
    "configuring the device without a 1:1 mapping.": [
        "device 0000:0b:00.3",
        "IVMD block",
        "covers",
    ],
    "vfio_iommu_type1_attach_group: No interrupt remapping support.  Use the module param": [
        "VFIO refused a device"
    ],
    "(XEN) IVMD: [0xab, 0xac] is not (entirely) in reserved memory": [
        "IVMD block, for [0xab,0xac], lies outside reserved memory"
    ],
    "(XEN) AMD-Vi: Warning: IVMD: [7a000,7b000) is not (entirely) in reserved memory": ["outside"],
    "(XEN) AMD-Vi: Error: IVMD: page at 7a000 can't be converted": ["page 7a000", "usable RAM"],
    "(XEN) AMD-Vi: Error initialization": ["could not set up the IOMMU"],
    "(XEN) No southbridge IO-APIC found in IVRS table": ["Xen's ivrs_ioapic"],
    "AMD-Vi: [Firmware Bug]: IVRS invalid checksum": ["table is damaged"],
    "AMD-Vi: Translation was enabled for IOMMU:0 but we are not in kdump mode": ["already"],
    "AMD-Vi: Interrupt remapping enabled": ["no errors", "are remapped"],
    "AMD-Vi: Using global IVHD EFR:0x0, EFR2:0x0": ["no errors", "no copy of the features"],
}


def said(text):
    return "\n".join(explain(text, None, None))


def understood(text):
    """What `decode` explains, without the lines that it only quotes."""
    try:
        return [each for each in explain(text, None, None) if not each.startswith(("Not", "Other"))]
    except UsageError as error:
        assert re.search("cut short|no event", error.message)
        return []


@pytest.mark.parametrize(("line", "words"), FORMS.items(), ids=range(len(FORMS)))
def test_form(line, words):
    assert len(explain(line, None, None)) == 1
    assert [word for word in words if word not in said(line)] == []


@pytest.mark.parametrize("line", FORMS, ids=range(len(FORMS)))
def test_wrapping_at_any_column_changes_nothing(line):
    for column in range(1, len(line)):
        wrapped = f"{line[:column]}\n{line[column:]}\nDec 01 09:00:00 kernel: next"
        assert understood(wrapped) == understood(line), wrapped


@pytest.mark.parametrize("line", FORMS, ids=range(len(FORMS)))
@pytest.mark.parametrize("mark", [">", "$", "\N{HORIZONTAL ELLIPSIS}"])
def test_line_that_a_pager_cut_is_read_rightly_or_not_at_all(line, mark):
    for column in range(1, len(line)):
        assert understood(line[:column] + mark) in ([], understood(line)), line[:column]


@pytest.mark.parametrize("line", [DENIED, ILLEGAL])
def test_linux_line_is_never_misread_even_with_no_mark(line):
    for column in range(1, len(line)):
        assert understood(line[:column]) in ([], understood(line)), line[:column]


def test_cut_line_is_named_alone_or_beside_whole_ones():
    cut = DENIED.replace("0x0070]", "0x00>")
    assert f"cut short, or not a driver's: {cut}" in error_line(lab("decode", cut), 2)
    assert (
        said(f"{XEN}\n{cut}")
        == f"{said(XEN)}\nNot read, being cut short or not a driver's:\n  {cut}"
    )


@pytest.mark.parametrize(
    "pasted",
    [
        DENIED.replace("nvme", "\x1b[33mnvme").replace("AMD", "\x1b[0m\x1b[31mAMD") + "\x1b[0m",
        DENIED.replace("[IO", "ESC[1m[IO").replace("flags", "ESC[0mflags"),
        "> > " + DENIED.replace(" address", "\n> > address"),
        DENIED.replace(" ", "\N{NO-BREAK SPACE}"),
    ],
    ids=["colours", "less", "mail", "web"],
)
def test_paste_is_read_like_the_clean_line(pasted):
    assert said(pasted) == said(DENIED)


def test_fault_that_is_typed_in_needs_no_padding():
    assert "write at 0x1" in said("IO_PAGE_FAULT domain=0x1 address=0x1 flags=0x20")


def test_two_faults_on_one_line():
    other = DENIED.replace("01:00.0", "02:00.0")
    assert said(f"{DENIED} {other}") == f"{said(DENIED)}\n{said(other)}"


def test_title_does_not_spoil_the_paste():
    title = "Subject: IO_PAGE_FAULT after resume"
    assert said(f"{title}\n\n{DENIED}").startswith(said(DENIED))


def test_no_line_of_amd_vi_is_dropped_and_none_reaches_the_terminal_raw():
    output = said(f"AMD-Vi: Something new\x07\nnoise\n{DENIED}\nAMD-Vi: Control Reg : 0x1")
    assert output.endswith("error:\n  AMD-Vi: Something new\\x07\n  AMD-Vi: Control Reg : 0x1")


def test_repeats_are_summed_up():
    faults = [DENIED.replace("0xf000", hex(0xF000 + 0x400 * step)) for step in range(200)]
    lines = said("\n".join([*faults, XEN, XEN])).splitlines()
    assert "  times:  200 in all, from 0xf000 to 0x40c00 in 50 pages, 1 KiB apart" in lines
    assert "  times:  2 in all, at that address" in lines
    assert len(lines) == 12


def writes_at(addresses):
    fault = "igb 0000:03:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x0007 address={:#x} "
    return said("\n".join(f"{fault.format(address)}flags=0x0020]" for address in addresses))


@pytest.mark.parametrize(
    ("offsets", "spacing", "meaning"),
    [
        (range(8, 200, 32), "32 B apart", "a ring of descriptors, each of 32 B"),
        ([0, 16, 32, 48, 480, 496], "mostly 16 B apart", "a ring of descriptors, each of 16 B"),
        (range(60, 600, 64), "64 B apart", "a ring of descriptors, each of 64 B"),
        (range(0, 1024, 128), "128 B apart", "one transfer that the bus split"),
    ],
)
def test_stride_is_explained(offsets, spacing, meaning):
    *_, times, stride = writes_at(0xFFF0_0000 + offset for offset in offsets).splitlines()
    assert (times.endswith(f"page, {spacing}"), meaning in stride) == (True, True)


@pytest.mark.parametrize("offsets", [(0, 0x123458), (0, 24, 100, 1000)])
def test_scattered_addresses_have_no_stride(offsets):
    assert not re.search("apart|stride", writes_at(0xFF00_0000 + offset for offset in offsets))


def test_fault_without_its_devices_address_is_told_by_its_driver():
    fault = "AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x0001 address=0x5000 flags=0x0000]"
    leads = "[ 2.5] ahci:", "ahci:", "May 1 09:00:00 box kernel: snd_hda_intel:", "box kernel:"
    output = said("\n".join(f"{lead} {fault}" for lead in leads))
    assert re.findall(r"read at 0x5000 (.*)was", output) == ["by ahci ", "by snd_hda_intel ", ""]


def test_event_that_syslog_split_is_one_event():
    first, second = "AMD-Vi: Event logged [", "IO_PAGE_FAULT device=02:00.0 domain=0x0001 "
    second += "address=0x0000000000004000 flags=0x0070]"
    prefix = "May  1 09:00:00 box kernel: [    7.250000]"
    assert said(f"{prefix} {first}\n{prefix} {second}") == said(first + second)


def test_range_of_intels_table_is_not_taken_for_an_ivmd_block():
    assert understood("(XEN) RMRR: [0xe8, 0xe8] is not (entirely) in reserved memory") == []


@pytest.mark.parametrize("newline", ["\r\n", "\r"], ids=["crlf", "cr"])
def test_line_ends_change_nothing(newline):
    fault = "nvme 0000:0{}:00.0: IO_PAGE_FAULT domain=0x1 address=0x1000 flags=0x0"
    lines = ["pci 0000:00:00.2: AMD-Vi: found", fault.format(1), fault.format(2)]
    output = lab("decode", stdin=newline.join(lines).encode()).stdout.decode()
    assert re.findall(r"by device (\S+)", output) == ["0000:01:00.0", "0000:02:00.0"]


def dumped(name, words):
    return "".join(f"\n[   12.500001] AMD-Vi: {name}[{n}]: {word}" for n, word in enumerate(words))


@pytest.mark.parametrize("width", [16, 8], ids=["quadwords", "halves"])
def test_illegal_entry_is_explained_from_its_dump(width):
    entry = 0x2000000012345013 << 128 | 0x100000007 << 64 | 0x6090000000ABC603
    words = [f"{entry >> 4 * width * n & 16**width - 1:0{width}x}" for n in range(64 // width)]
    output = said(ILLEGAL + dumped("DTE", words))
    assert "3 levels at 0xabc000; read and write; PPR GV; domain 7, ATS; interrupts remap" in output
    assert re.findall(r"control bit (\w+)", output) == ["EPHEn", "GTEn"]
    assert "AMD-Vi" not in output


def test_half_of_a_dumped_quadword_is_not_taken_for_it():
    output = said(ILLEGAL + dumped("DTE", ["60900000", "0000000000000007"]))
    assert "quadword 0, 2, 3 is missing or cut" in output
    assert "levels" not in output


def test_dump_alone_names_a_reserved_bit():
    assert "reserved bit 63 is set" in said(dumped("DTE", ["8000000000000003"]))


def test_illegal_command_is_named_from_its_dump():
    dump = dumped("CMD", ["00000000", "80000000", "00000000", "00000000"])
    assert "INVALIDATE_IOMMU_ALL" in said(f"{LOGGED} [ILLEGAL_COMMAND_ERROR address=0x10]{dump}")


TIMEOUT = records.Event.IOTLB_INV_TIMEOUT


@pytest.mark.parametrize("event", records.Event)
def test_line_of_trace_show_is_read(event):
    fault = records.Fault(
        time_ns=1,
        cpu=0,
        device=0x20,
        domain=2,
        pasid=5,
        address=0xF000,
        event=event,
        flags=0x27,
        reason="not present",
        log_result=records.LogResult.LOGGED,
        level=0,
        entry=None,
    )
    (paragraph,) = explain(show.format_line(fault), None, None)
    assert " at 0xf000" in paragraph
    assert ("00:04.0" in paragraph) == ("COMMAND" not in event.name)
    assert ("PASID 5" in paragraph) == (event not in (*records.COMMAND_EVENTS, TIMEOUT))


def test_log_past_the_limit_is_refused():
    assert "over 256 MiB" in error_line(lab("decode", stdin=b"x" * (MAX_LOG + 1)), 2)
