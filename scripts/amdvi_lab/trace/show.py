# SPDX-License-Identifier: GPL-2.0-or-later
"""Records in words. For the common kinds, the words are a template (see templates.py)."""

from collections.abc import Iterable, Iterator

from amdvi_lab.guests.stacks import caller
from amdvi_lab.selection import format_device
from amdvi_lab.text.units import counted, format_size
from amdvi_lab.trace import records as r
from amdvi_lab.trace.templates import fill, fill_all, literal

LABEL_WIDTH = 11  # of the left column of a finding or a history
FAULT_FLAGS = ("GN", "NX", "US", "I", "PR", "RW", "PE", "RZ", "TR")
NOT_LOGGED = {
    r.LogResult.LOGGED: "",
    r.LogResult.SUPPRESSED: " [suppressed]",
    r.LogResult.OFF: " [not logged: the log is off]",
    r.LogResult.OVERFLOWED: " [not logged: the log overflowed]",
    r.LogResult.UNWRITABLE: " [not logged: the log is not in RAM]",
}
REGISTERS = {
    0x00: "device table base",
    0x08: "command base",
    0x10: "event base",
    0x18: "control",
    0x20: "exclusion base",
    0x28: "exclusion limit",
    0x30: "features",
    0x38: "PPR base",
    0xE0: "GA base",
    0xE8: "GA tail address",
    0x1A0: "features 2",
    0x170: "event interrupt",
    0x178: "PPR interrupt",
    0x180: "GA interrupt",
    0x2000: "command head",
    0x2008: "command tail",
    0x2010: "event head",
    0x2018: "event tail",
    0x2020: "status",
    0x2030: "PPR head",
    0x2038: "PPR tail",
    0x2040: "GA head",
    0x2048: "GA tail",
}


def format_moment(time_ns: int, cpu: int | None = None) -> str:
    return f"at {time_ns / 1e9:.6f} s" + ("" if cpu is None else f" on cpu{cpu}")


def format_stack(stack: r.Stack) -> list[str]:
    return [f"  #{number:<2} {frame}" for number, frame in enumerate(stack)]


def _span(record: r.Ranged) -> str:
    return f"%(address)#x-%(last)#x ({format_size(record.size)})"


def subject(finding: r.Finding) -> str:
    """The finding's device, domain, PASID and address, as far as it has them."""
    device = "" if finding.device is None else _device(finding)
    domain = "" if finding.domain is None else f" domain {finding.domain}"
    address = fill(_span(finding), finding) if finding.size else hex(finding.address)
    where = f" address {address}" if finding.size or finding.address else ""
    return f"{device}{domain}{_pasid(finding)}{where}".lstrip()


def _device(record: r.Addressed) -> str:
    return f"device {format_device(record.device or 0)}"


def _pasid(record: r.Addressed) -> str:
    return "" if record.pasid is None else f" pasid {record.pasid}"


def _requester(record: r.Addressed) -> str:
    return f"{_device(record)} domain {record.domain}{_pasid(record)}"


def _range(command: r.Command) -> str:
    flags = {"S": command.raw[1] & 1, "PDE": command.pde, "GN": command.raw[1] & 4}
    return _span(command) + "".join(f" {name}" for name, is_set in flags.items() if is_set)


def _counts(*counts: tuple[int, str]) -> str:
    return ", ".join(counted(count, noun) for count, noun in counts if count)


def _dropped(command: r.Command) -> str:
    counts = _counts(
        (command.dropped_translations, "translation"),
        (command.dropped_directories, "directory"),
        (command.dropped_others, "other entry"),
    )
    return f"dropped {counts or '0'}"


def _command_details(command: r.Command) -> str:
    word0, word1 = command.raw
    match command.opcode:
        case r.Opcode.COMPLETION_WAIT:
            actions = ["store %(word1)#x"] * (word0 & 1) + ["interrupt"] * (word0 >> 1 & 1)
            return ", ".join(actions)
        case r.Opcode.INVALIDATE_DEVTAB_ENTRY | r.Opcode.INVALIDATE_INTERRUPT_TABLE:
            return f"{_device(command)}: dropped {command.dropped_others}"
        case r.Opcode.INVALIDATE_IOMMU_PAGES:
            space = f"domain {command.domain}{_pasid(command)}"
            return f"{space} {_range(command)}: {_dropped(command)}"
        case r.Opcode.INVALIDATE_IOTLB_PAGES:
            return f"{_device(command)}{_pasid(command)} {_range(command)}"
        case r.Opcode.PREFETCH_IOMMU_PAGES:
            return f"{_device(command)} {_range(command)}: {_dropped(command)}"
        case r.Opcode.COMPLETE_PPR_REQUEST:
            outcome = {0: "success", 1: "invalid request"}.get(word1 >> 44 & 15, "failure")
            return f"{_device(command)}{_pasid(command)} group {word1 >> 32 & 0x1FF}: {outcome}"
        case r.Opcode.INVALIDATE_IOMMU_ALL:
            return _dropped(command)


def _command(command: r.Command) -> str:
    words = [command.opcode.name, command.number and "#%(number)d"]
    words.append(_command_details(command))
    if command.injection:
        words.append(f"[{command.injection.name.lower().replace('_', ' ')} by fault injection]")
    return " ".join(word for word in words if isinstance(word, str) and word)


def _window(window: r.Window) -> str:
    live = _counts(
        (window.live_translations, "translation"), (window.live_directories, "directory")
    )
    parts = [f"still live: {live}"] if live else []
    if window.stale_entries:
        uses = f", used {counted(window.stale_uses, 'time')}" if window.stale_uses else ""
        parts.append(f"{window.stale_entries} stale for %(stale_for)s{uses}")
    return "  " + "; ".join(parts)


def _mapping(mapping: r.Mapping) -> str:
    name = mapping.action.name.lower().replace("_", "-")
    if mapping.action == r.Action.FREE_TABLE:
        return f"{name} %(address)#x"
    if mapping.device is not None:
        return f"{name} {format_device(mapping.device)}"
    prefix = "iommu:" if mapping.action in (r.Action.MAP, r.Action.UNMAP) else ""
    target = "" if mapping.target is None else " -> %(target)#x"
    target += f" {mapping.rights}" if mapping.rights else ""
    return f"{prefix}{name} domain {mapping.domain}{_pasid(mapping)} {_span(mapping)}{target}"


def _fault(fault: r.Fault) -> str:
    ending = NOT_LOGGED[fault.log_result]
    if fault.event == r.Event.IOTLB_INV_TIMEOUT:
        where = f"{_device(fault)} address {fault.address:#x}"
        return f"{fault.event.name} {where}: {fault.reason}{ending}"
    if fault.event in r.COMMAND_EVENTS:
        return f"{fault.event.name} at {fault.address:#x}: {fault.reason}; ring halted{ending}"

    flags = f"flags {fault.flags:#06x}"
    names = " ".join(name for bit, name in enumerate(FAULT_FLAGS) if fault.flags >> bit & 1)
    if names and fault.event == r.Event.IO_PAGE_FAULT:
        flags += f" ({names})"
    if fault.level:
        entry = "cached entry" if fault.entry is None else f"entry {fault.entry:#x}"
        ending = f" (level {fault.level}, {entry}){ending}"
    where = f"{_requester(fault)} address {fault.address:#x}"
    return f"{fault.event.name} {where} {flags}: {fault.reason}{ending}"


def _translation(record: r.Translation) -> str:
    access = "write" if record.write else "read"
    result = "refused"
    if record.target is not None:
        result = f"%(target)#x ({format_size(record.page_size or 1)})"
    walk = f"{'guest' if record.guest else 'host'} walk" if record.table_reads else "no walk"
    walk = "hit" if record.hit else walk
    asked = f"{_requester(record)} {access} %(address)#x"
    return f"{record.request.name} {asked} -> {result}, {walk}"


def _register(access: r.Register) -> str:
    name = f" ({REGISTERS[access.address & ~7]})" if access.address & ~7 in REGISTERS else ""
    value = f"%(value)#0{2 + 2 * min(access.size, 8)}x"
    return f"REGISTER {'write' if access.write else 'read'} {access.address:#x}{name}: {value}"


def _rare_kind(record: r.Record) -> str:
    match record:
        case r.Marker():
            # Quoted, with whatever a terminal might act on escaped
            return f"MARKER {record.text!r}"
        case r.Finding():
            return ": ".join(filter(None, [f"FINDING {record.title}", subject(record)]))
        case r.Fault():
            return _fault(record)
        case r.PageRequest():
            access = f"{'write' if record.write else 'read'} {record.address:#x}"
            ending = NOT_LOGGED[record.log_result]
            return f"PAGE_REQUEST {_requester(record)} {access} group {record.group}{ending}"
        case r.Reset(restored=True):
            return "RESTORE"
        case _:
            return "RESET"


def _template(record: r.Record) -> str:
    match record:
        case r.Command():
            return _command(record)
        case r.Window():
            return _window(record)
        case r.Mapping():
            return _mapping(record)
        case r.NestedLookup():
            return f"  host stage of %(address)#x: {'hit' if record.hit else 'miss'}"
        case r.Translation():
            return _translation(record)
        case r.Step():
            table = f"{record.stage.name.lower()} level {record.level}"
            return f"  {table} at %(address)#x: %(entry)#018x"
        case r.Register():
            return _register(record)
        case _:
            return literal(_rare_kind(record))


def describe(record: r.Record) -> str:
    return fill(_template(record), record)


def stack_of(record: r.Record) -> r.Stack:
    return record.stack if isinstance(record, r.Command | r.Mapping) else ()


def _line(record: r.Record, stacks: bool) -> str:
    cpu = "-" if record.cpu is None else f"cpu{record.cpu}"
    line = f"%(seconds)11.6f {cpu:<5} {_template(record)}"
    if stacks:
        return f"\n{' ' * 18}".join([line, *map(literal, format_stack(stack_of(record)))])
    if isinstance(record, r.Command) and record.stack:
        return f"{line}  [{literal(caller(record.stack))}]"
    return line


def format_line(record: r.Record, *, stacks: bool = False) -> str:
    return fill(_line(record, stacks), record)


def format_lines(records: Iterable[r.Record], *, stacks: bool = False) -> Iterator[str]:
    """Yields the records' text in pieces, each of one or more whole lines."""
    return fill_all(lambda record: _line(record, stacks) + "\n", records)
