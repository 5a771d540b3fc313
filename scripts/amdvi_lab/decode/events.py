# SPDX-License-Identifier: GPL-2.0-or-later
"""Events in words: what happened, how often, and the likely cause."""

from collections.abc import Iterator

from amdvi_lab.decode import causes
from amdvi_lab.decode.dumps import explain_command, explain_dte
from amdvi_lab.decode.forms import Logged
from amdvi_lab.text.units import counted, format_size

Rows = Iterator[tuple[str, str]]

# By the event's TR flag in bit 3, and its type in bits 2:0
BAD_REQUESTS = {
    0: "it read from the interrupt range",
    1: "it sent translated DMA, but its entry does not allow ATS",
    2: "it used port I/O, which its entry does not allow",
    3: "it wrote to the system management range, or to a reserved one beside it",
    4: "it gave a PASID while guest translation is off, or read from a range that is not memory",
    5: "it sent an interrupt, and its entry aborts them all",
    6: "it wrote to a reserved part of the interrupt range",
    7: "it wrote to the system management range, and its entry has no tables to translate that",
    8: "it asked for a translation, but its entry does not allow ATS",
    9: "it asked for a translation of a range that is not memory",
    10: "it asked for a translation with a PASID while guest translation is off",
}
BUS_ERRORS = ("an error of no known type", "a master abort", "a target abort", "a data error")
FETCHED = {
    "DEV_TAB_HARDWARE_ERROR": "the device table",
    "PAGE_TAB_HARDWARE_ERROR": "a page table or an interrupt table",
    "COMMAND_HARDWARE_ERROR": "the command ring",
}
# What happened and why, for events whose flags add nothing
PLAIN = {
    "ILLEGAL_COMMAND_ERROR": (
        "The ring halted on an illegal command{at}.",
        "it has a reserved bit or needs an absent feature, or the tail ran past the last command",
    ),
    "IOTLB_INV_TIMEOUT": (
        "An ATS invalidation{at} got no answer{by}.",
        "the device is asleep, in reset or gone, or its ATS is broken; Linux's pci=noats avoids it",
    ),
    "INVALID_PPR_REQUEST": (
        "A page request{at}{by} was refused.",
        "page requests are off, in the IOMMU or in the device's entry, but the device has them on",
    ),
    "RMP_PAGE_FAULT": (
        "An access{at}{by} was refused by secure nested paging.",
        "the page belongs to a confidential guest or to firmware, and was not given back first",
    ),
    "RMP_HW_ERROR": (
        "The reverse map table could not be read for an access{at}{by}.",
        "the table does not cover that address, or its memory has failed",
    ),
}


def _access(event: Logged) -> str:
    """The kind of access.

    NX is ignored: real IOMMUs set it in guest faults of plain reads and writes.
    """
    if event.flags is None:
        return "access"
    kinds = {"I": "interrupt", "TR": "ATS request", "RW": "write"}
    return next((kind for flag, kind in kinds.items() if event.has(flag)), "read")


def _where(event: Logged) -> Rows:
    if event.pasid is not None:
        user = ", as a user" if event.has("US") and event.name == "IO_PAGE_FAULT" else ""
        yield "where", f"PASID {event.pasid}, in guest tables{user}"
    elif event.domain:
        yield "where", event.domain


def _reasons(event: Logged) -> Rows:
    flags = event.flags or 0
    if event.name == "IO_PAGE_FAULT":
        if event.flags is not None:
            yield "flags", f"{flags:#06x} ({' '.join(event.flag_names) or 'none'})"
        yield "why", causes.by_flags(event)
        if event.flags is not None and (likely := causes.by_address(event)):
            yield "likely", likely
    elif event.name == "INVALID_DEVICE_REQUEST":
        kind = event.has("TR") << 3 | flags >> 9 & 7
        yield "why", BAD_REQUESTS.get(kind, f"its type, {kind & 7}, is not known")
    elif event.name == "ILLEGAL_DEV_TABLE_ENTRY":
        bit = "a bit is set that is reserved, or whose feature the control register has off"
        if event.flags is not None:
            yield "why", bit if event.has("RZ") else "a field has a reserved value"
    elif event.name in FETCHED:
        yield "why", BUS_ERRORS[flags >> 9 & 3]
        yield "likely", "a pointer to it is corrupt or leads outside RAM; or else failing memory"
    else:
        yield "likely", PLAIN[event.name][1]

    if event.dump:
        is_command = event.name == "ILLEGAL_COMMAND_ERROR"
        yield from (explain_command if is_command else explain_dte)(event.dump)


def _headline(event: Logged) -> str:
    at = "" if event.address is None else f" at {event.address:#x}"
    source = f"device {event.device}" if event.device else event.driver
    by = f" by {source}" if source else ""
    if event.name in PLAIN:
        return PLAIN[event.name][0].format(at=at, by=by)
    if event.name in FETCHED:
        return f"The IOMMU could not reach {FETCHED[event.name]}{at}{by.replace(' by', ', for')}."
    if event.name == "INVALID_DEVICE_REQUEST":
        return f"The request{at}{by} was refused as invalid."
    ending = "was refused" if event.name == "IO_PAGE_FAULT" else "met an illegal device table entry"
    return f"The {_access(event)}{at}{by} {ending}."


def _repeats(events: list[Logged]) -> Rows:
    addresses = sorted({event.address or 0 for event in events})
    if len(addresses) == 1:
        yield "times", f"{len(events)} in all, at that address"
        return
    pages = counted(len({address >> 12 for address in addresses}), "page")
    text = f"{len(events)} in all, from {addresses[0]:#x} to {addresses[-1]:#x} in {pages}"
    if stride := causes.stride_of(addresses):
        has_gaps = addresses[-1] - addresses[0] > stride * (len(addresses) - 1)
        text += f", {'mostly ' * has_gaps}{format_size(stride)} apart"
    yield "times", text
    if events[0].name == "IO_PAGE_FAULT" and (pattern := causes.by_stride(addresses)):
        yield "stride", pattern


def paragraph(headline: str, rows: list[tuple[str, str]]) -> str:
    return "\n".join([headline, *(f"  {label + ':':<7} {text}" for label, text in rows)])


def explain_events(events: list[Logged]) -> Iterator[str]:
    """A paragraph for all those that differ in nothing but their addresses."""
    groups: dict[tuple[object, ...], list[Logged]] = {}
    for event in events:
        key = (
            event.name,
            event.device,
            event.driver,
            event.flags,
            *_where(event),
            *_reasons(event),
        )
        groups.setdefault(key, []).append(event)

    for alike in groups.values():
        rows = [*_where(alike[0]), *_reasons(alike[0])]
        rows += _repeats(alike) if len(alike) > 1 else []
        yield paragraph(_headline(alike[0]), rows)
