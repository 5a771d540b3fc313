# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace why`: what a trace says of an address, up to a fault there or to its end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from amdvi_lab.guests.stacks import caller
from amdvi_lab.selection import Selection
from amdvi_lab.text.escaping import printable
from amdvi_lab.text.units import counted, format_duration, format_size
from amdvi_lab.trace import layout, masks, show
from amdvi_lab.trace import records as r
from amdvi_lab.trace.layout import SIZE, Kind, Mask, Rows
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.show import LABEL_WIDTH, format_moment

MAX_HISTORIES = 100
PAGE_SHIFT = 12
WRITE_FLAG, PRESENT_FLAG = 0x20, 0x10


@dataclass
class _Search:
    """The search for the history of one address in one domain. Records are held as file offsets."""

    domain: int
    address: int
    fault: int | None = None  # the first; only what came before it counts
    faults: int = 0  # with those that have the same history
    last_address: int = 0
    mapped: int | None = None
    unmapped: int | None = None
    flush: int | None = None
    early_flush: int | None = None  # the last before the unmap


@dataclass(frozen=True)
class History:
    domain: int
    address: int
    fault: r.Fault | None
    mapped: r.Mapping | None
    unmapped: r.Mapping | None
    flush: r.Command | None  # the first that covers it after the unmap
    faults: int = 0  # how many have this history, from `address` to `last_address`
    last_address: int = 0

    def is_of(self, fault: r.Fault) -> bool:
        """Whether this history covers the fault. A later history may cover it too."""
        return bool(
            self.fault
            and (fault.device, fault.domain) == (self.fault.device, self.domain)
            and fault.time_ns >= self.fault.time_ns
            and self.address >> PAGE_SHIFT <= fault.address >> PAGE_SHIFT
            and fault.address >> PAGE_SHIFT <= self.last_address >> PAGE_SHIFT
        )


def _is_action(rows: Rows, action: r.Action) -> Mask:
    result: Mask = (rows["kind"] == Kind.MARKER) & (rows["code"] == action)
    return result


def _is_request_fault(rows: Rows) -> Mask:
    of_commands = layout.among(rows["code"], *r.COMMAND_EVENTS, r.Event.IOTLB_INV_TIMEOUT)
    result: Mask = (rows["kind"] == Kind.FAULT) & ~of_commands
    return result


def count_faults(trace: Trace) -> int:
    return sum(int(_is_request_fault(rows).sum()) for _, rows, _ in trace.chunks())


class _Chunk:
    """The maps, unmaps and invalidations among a chunk of records."""

    def __init__(self, offset: int, rows: Rows) -> None:
        def pick(mask: Mask) -> tuple[npt.NDArray[np.intp], Rows]:
            return offset + np.flatnonzero(mask) * SIZE, rows[mask]

        flushes = r.Opcode.INVALIDATE_IOMMU_PAGES, r.Opcode.INVALIDATE_IOMMU_ALL
        self._maps = pick(_is_action(rows, r.Action.MAP))
        self._unmaps = pick(_is_action(rows, r.Action.UNMAP))
        self._flushes = pick((rows["kind"] == Kind.COMMAND) & layout.among(rows["code"], *flushes))

    def follow(self, search: _Search) -> None:
        def covering(offsets: npt.NDArray[np.intp], rows: Rows, since: int | None) -> list[int]:
            is_command = rows["kind"] == Kind.COMMAND
            block_end = rows["address"] | masks.OFFSET_MASKS[rows["shift"]]
            last = np.where(is_command, block_end, rows["word0"])
            address = np.uint64(search.address)
            hits = (rows["domain"] == search.domain) & (rows["address"] <= address)
            hits &= last >= address
            hits |= is_command & (rows["code"] == r.Opcode.INVALIDATE_IOMMU_ALL)
            hits &= (offsets > (since or 0)) & (offsets < (search.fault or np.inf))
            return [*map(int, offsets[hits])]

        if maps := covering(*self._maps, None):
            search.mapped = maps[-1]
            search.unmapped = search.flush = search.early_flush = None
        if not search.unmapped:
            search.unmapped = next(iter(covering(*self._unmaps, search.mapped)), None)
        for flush in [] if search.flush else covering(*self._flushes, search.mapped):
            if search.unmapped and flush > search.unmapped:
                search.flush = flush
                break
            search.early_flush = flush


def _fault_searches(trace: Trace) -> tuple[list[_Search], int]:
    """Faults in consecutive pages share a search, until their domain's mappings change.

    Also returns how many faults are beyond MAX_HISTORIES.
    """
    searches: list[_Search] = []
    current: dict[tuple[int, int], _Search] = {}
    left_out = 0
    for offset, rows, chosen in trace.chunks():
        faults = chosen & _is_request_fault(rows)
        if len(searches) == MAX_HISTORIES or not faults.any():
            left_out += int(faults.sum())
            current.clear()
            continue
        changes = _is_action(rows, r.Action.MAP) | _is_action(rows, r.Action.UNMAP)
        places = np.flatnonzero(faults | changes)
        columns = rows[places][["kind", "device", "domain", "address"]].tolist()
        for place, (kind, device, domain, address) in zip(places.tolist(), columns, strict=True):
            if kind != Kind.FAULT:
                current = {key: search for key, search in current.items() if key[1] != domain}
                continue
            search = current.get((device, domain))
            page = address >> PAGE_SHIFT
            if not search or page - (search.last_address >> PAGE_SHIFT) not in (0, 1):
                if len(searches) == MAX_HISTORIES:
                    left_out += 1
                    continue
                search = current[device, domain] = _Search(domain, address, offset + place * SIZE)
                searches.append(search)
            search.faults += 1
            search.last_address = address
    return searches, left_out


def _domains_that_map(trace: Trace, address: int) -> list[int]:
    selection = replace(trace.selection, ranges=[range(address, address + 1)], devices=[])
    found: set[int] = set()
    for _, rows, chosen in trace.select(selection).chunks():
        found |= set(rows["domain"][chosen & _is_action(rows, r.Action.MAP)].tolist())
    return sorted(found)[:MAX_HISTORIES]


def _history(trace: Trace, search: _Search) -> History:
    offsets = search.fault, search.mapped, search.unmapped, search.flush, search.early_flush
    fault, mapped, unmapped, flush, early = (trace.record_at(at) if at else None for at in offsets)
    # A morsel's unmap is recorded after its flush, by the function that has sent that.
    if isinstance(early, r.Command) and isinstance(unmapped, r.Mapping):
        senders = {frame.function for frame in early.stack} - {""}
        flush = early if any(frame.function in senders for frame in unmapped.stack[:1]) else flush
    return History(
        search.domain,
        search.address,
        fault if isinstance(fault, r.Fault) else None,
        mapped if isinstance(mapped, r.Mapping) else None,
        unmapped if isinstance(unmapped, r.Mapping) else None,
        flush if isinstance(flush, r.Command) else None,
        search.faults,
        search.last_address,
    )


@dataclass(frozen=True)
class Histories:
    shown: list[History]
    left_out: int  # faults
    has_mappings: bool  # whether the trace records any at all


def histories(trace: Trace, address: int | None = None) -> Histories:
    """The history of each fault.

    With an address, only of the faults in its page. If there are none, the history of that address
    in each domain that maps it.
    """
    faults = trace
    if address is not None:
        page = range(address >> PAGE_SHIFT << PAGE_SHIFT, (address >> PAGE_SHIFT) + 1 << PAGE_SHIFT)
        faults = trace.select(replace(trace.selection, ranges=[page]))
    searches, left_out = _fault_searches(faults)
    if address is not None and not searches:
        searches = [_Search(domain, address) for domain in _domains_that_map(trace, address)]

    has_mappings = False
    for offset, rows, _ in trace.select(Selection()).chunks() if searches else ():
        has_mappings = has_mappings or bool(_is_action(rows, r.Action.MAP).any())
        chunk = _Chunk(offset, rows)
        for search in searches:
            if (search.fault or np.inf) > offset:
                chunk.follow(search)
    return Histories([_history(trace, search) for search in searches], left_out, has_mappings)


def _event(label: str, text: str, record: r.Mapping | r.Command, history: History) -> Iterator[str]:
    when = format_moment(record.time_ns, record.cpu)
    if history.fault:
        earlier = max(history.fault.time_ns - record.time_ns, 0)
        when += f", {format_duration(earlier)} before the fault"
    yield f"  {label + ':':<{LABEL_WIDTH}}{text}"
    # All commands are queued by the same few functions.
    is_flush = isinstance(record, r.Command)
    frames = [] if is_flush else show.format_stack(record.stack)
    when += f", by {caller(record.stack)}" if is_flush and record.stack else ""
    yield from (f"  {'':<{LABEL_WIDTH}}{line}" for line in (when, *frames))


def _extent(mapping: r.Mapping) -> str:
    return f"{mapping.address:#x}-{mapping.last:#x} ({format_size(mapping.size)})"


def conclusion(history: History, has_mappings: bool = True) -> str:
    if history.unmapped:
        return "it had been unmapped" if history.fault else "it has been unmapped"
    if not history.mapped and not has_mappings:
        return "this trace has no maps; record one with --check, and with no filter of them"
    if not history.mapped:
        return "it was never mapped in this domain"
    if not history.fault:
        return "it is still mapped"
    access = "write" if history.fault.flags & WRITE_FLAG else "read"
    if history.fault.flags & PRESENT_FLAG and access not in (history.mapped.rights or access):
        return f"a {access} of what is mapped only to {history.mapped.rights}"
    return "it is mapped, so the entry itself is at fault; a morsel may have no page there"


def format_history(history: History, has_mappings: bool = True) -> str:
    def lines() -> Iterator[str]:
        if history.fault:
            yield f"FAULT: {show.describe(history.fault)}"
            more = f"; {counted(history.faults, 'fault')}, up to {history.last_address:#x}"
            yield f"  {format_moment(history.fault.time_ns)}{more * (history.faults > 1)}"
        else:
            yield f"ADDRESS: {history.address:#x} in domain {history.domain}"
        if mapped := history.mapped:
            rights = f", {mapped.rights}" if mapped.rights else ""
            text = f"{_extent(mapped)} -> {mapped.target:#x}{rights}"
            yield from _event("mapped", text, mapped, history)
        if history.unmapped:
            yield from _event("unmapped", _extent(history.unmapped), history.unmapped, history)
        if history.flush:
            yield from _event("flushed", show.describe(history.flush), history.flush, history)
        elif history.unmapped:
            when = "before the fault" if history.fault else "yet"
            yield f"  {'flushed:':<{LABEL_WIDTH}}not {when}"
        yield f"  {'so:':<{LABEL_WIDTH}}{conclusion(history, has_mappings)}"

    return "\n".join(map(printable, lines()))
