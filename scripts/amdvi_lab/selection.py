# SPDX-License-Identifier: GPL-2.0-or-later
"""Filters a trace's records by device, domain, address range and kind, when written or read."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from amdvi_lab.errors import UsageError

KINDS = (
    *("command", "invalidation", "fault", "page-request", "translation"),
    *("marker", "mapping", "finding", "reset", "register"),
)


def format_device(device: int) -> str:
    return f"{device >> 8:02x}:{device >> 3 & 31:02x}.{device & 7}"


def parse_device(text: str) -> int:
    match = re.fullmatch(r"(?:0000:)?([0-9a-f]{1,2}):([01]?[0-9a-f])\.([0-7])", text.lower())
    if not match:
        raise UsageError(f"'{text}' is not a device such as 00:05.0")
    bus, slot, function = (int(part, 16) for part in match.groups())
    return bus << 8 | slot << 3 | function


def parse_number(text: str, bits: int) -> int:
    """Decimal, or hexadecimal after 0x. Linux logs domain 16 as 0x0010."""
    if re.fullmatch(r"0[xX][0-9a-fA-F]+|[0-9]{1,20}", text):
        number = int(text, 16 if text[:2].lower() == "0x" else 10)
        if number < 1 << bits:
            return number
    raise UsageError(f"'{text}' is not a {bits}-bit number; write hexadecimal with 0x")


def parse_range(text: str) -> range:
    """One address, or FIRST-LAST as `trace show` prints it."""
    first, dash, last = text.partition("-")
    addresses = range(parse_number(first, 64), parse_number(last if dash else first, 64) + 1)
    if not addresses:
        raise UsageError(f"the range {text} ends before it starts")
    return addresses


@dataclass(frozen=True)
class Selection:
    """A record must match each field that is not empty, in one of its values.

    A reset, a marker or an INVALIDATE_IOMMU_ALL concerns every device, domain and address.
    """

    devices: Collection[int] = ()
    domains: Collection[int] = ()
    ranges: Collection[range] = ()
    kinds: Collection[str] = ()

    def __post_init__(self) -> None:
        if unknown := set(self.kinds) - set(KINDS):
            raise UsageError(f"'{unknown.pop()}' is not one of {', '.join(KINDS)}")

    def __bool__(self) -> bool:
        return any((self.devices, self.domains, self.ranges, self.kinds))

    def items(self) -> list[tuple[str, str]]:
        """Each criterion with each of its values, as a user would write them."""
        return [
            *(("device", format_device(device)) for device in self.devices),
            *(("domain", str(domain)) for domain in self.domains),
            *(("range", f"{span.start:#x}-{span.stop - 1:#x}") for span in self.ranges),
            *(("kind", kind) for kind in self.kinds),
        ]

    def properties(self) -> list[str]:
        """The model's properties that make it write only the selected records."""
        groups = groupby(self.items(), key=lambda item: item[0])
        return [f"trace-{name}={'+'.join(text for _, text in group)}" for name, group in groups]


def add_filters(parser: ArgumentParser, prefix: str, title: str) -> None:
    filters = parser.add_argument_group(f"{title}, each of which may be repeated")

    def add(name: str, **options: Any) -> None:
        filters.add_argument(prefix + name, dest=name, action="append", default=[], **options)

    add("device", metavar="BUS:SLOT.FUNCTION")
    add("domain", metavar="ID")
    add("range", metavar="FIRST[-LAST]", help="addresses that a record must overlap")
    add("kind", choices=KINDS, metavar="KIND", help=", ".join(KINDS))


def read_filters(parsed: Namespace) -> Selection:
    return Selection(
        devices=tuple(map(parse_device, parsed.device)),
        domains=tuple(parse_number(text, 16) for text in parsed.domain),
        ranges=tuple(map(parse_range, parsed.range)),
        kinds=tuple(parsed.kind),
    )
