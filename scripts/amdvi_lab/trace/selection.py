# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing records by device, domain, address range and kind."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from amdvi_lab.errors import UsageError
from amdvi_lab.trace import records as r

KINDS = ("command", "invalidation", "fault", "page-request", "translation", "reset")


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

    A reset or an INVALIDATE_IOMMU_ALL concerns every device, domain and address.
    """

    devices: Collection[int] = ()
    domains: Collection[int] = ()
    ranges: Collection[range] = ()
    kinds: Collection[str] = ()

    def apply(self, records: Iterable[r.Record]) -> Iterator[r.Record]:
        chosen = False
        for record in records:
            # Steps go with the translation that they follow.
            chosen = chosen if isinstance(record, r.Step) else self._matches(record)
            if chosen:
                yield record

    def _matches(self, record: r.Record) -> bool:
        kinds = {record.kind}
        if isinstance(record, r.Command) and record.is_invalidation:
            kinds.add("invalidation")
        if self.kinds and kinds.isdisjoint(self.kinds):
            return False

        if not isinstance(record, r.Addressed):
            return True
        if isinstance(record, r.Command) and record.opcode == r.Opcode.INVALIDATE_IOMMU_ALL:
            return True
        span = record.span
        return (
            (not self.devices or record.device in self.devices)
            and (not self.domains or record.domain in self.domains)
            and (
                not self.ranges
                or any(max(span.start, x.start) < min(span.stop, x.stop) for x in self.ranges)
            )
        )
