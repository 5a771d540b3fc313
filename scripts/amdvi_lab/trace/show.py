# SPDX-License-Identifier: GPL-2.0-or-later
"""Records in words."""

from amdvi_lab.trace import records as r

FAULT_FLAGS = ("GN", "NX", "US", "I", "PR", "RW", "PE", "RZ", "TR")
NOT_LOGGED = {
    r.LogResult.LOGGED: "",
    r.LogResult.SUPPRESSED: " [suppressed]",
    r.LogResult.OFF: " [not logged: the log is off]",
    r.LogResult.OVERFLOWED: " [not logged: the log overflowed]",
    r.LogResult.UNWRITABLE: " [not logged: the log is not in RAM]",
}


def format_size(size: int) -> str:
    unit = (size.bit_length() - 1) // 10
    return f"{size >> 10 * unit} {' KMGTPE'[unit]}iB".replace("  iB", " B")


def format_device(device: int) -> str:
    return f"{device >> 8:02x}:{device >> 3 & 31:02x}.{device & 7}"


def _device(record: r.Addressed) -> str:
    return f"device {format_device(record.device or 0)}"


def _pasid(record: r.Addressed) -> str:
    return "" if record.pasid is None else f" pasid {record.pasid}"


def _requester(record: r.Addressed) -> str:
    return f"{_device(record)} domain {record.domain}{_pasid(record)}"


def _range(command: r.Command) -> str:
    size = "everything" if command.size == 1 << 64 else format_size(command.size or 1)
    flags = {"S": command.raw[1] & 1, "PDE": command.pde, "GN": command.raw[1] & 4}
    names = "".join(f" {name}" for name, is_set in flags.items() if is_set)
    return f"{command.address:#x}-{command.last:#x} ({size}){names}"


def _dropped(command: r.Command) -> str:
    counts = (
        (command.dropped_translations, "translation", "translations"),
        (command.dropped_directories, "directory", "directories"),
        (command.dropped_others, "other entry", "other entries"),
    )
    parts = [f"{count} {one if count == 1 else many}" for count, one, many in counts if count]
    return f"dropped {', '.join(parts) or '0'}"


def _command_details(command: r.Command) -> str:
    word0, word1 = command.raw
    match command.opcode:
        case r.Opcode.COMPLETION_WAIT:
            actions = [f"store {word1:#x}"] * (word0 & 1) + ["interrupt"] * (word0 >> 1 & 1)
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


def _fault(fault: r.Fault) -> str:
    ending = NOT_LOGGED[fault.log_result]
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
        result = f"{record.target:#x} ({format_size(record.page_size or 1)})"
    walk = f"{'guest' if record.guest else 'host'} walk" if record.table_reads else "no walk"
    asked = f"{_requester(record)} {access} {record.address:#x}"
    return f"{record.request.name} {asked} -> {result}, {walk}"


def describe(record: r.Record) -> str:
    match record:
        case r.Command():
            return f"{record.opcode.name} {_command_details(record)}".rstrip()
        case r.Fault():
            return _fault(record)
        case r.PageRequest():
            access = f"{'write' if record.write else 'read'} {record.address:#x}"
            ending = NOT_LOGGED[record.log_result]
            return f"PAGE_REQUEST {_requester(record)} {access} group {record.group}{ending}"
        case r.Translation():
            return _translation(record)
        case r.Step():
            table = f"{record.stage.name.lower()} level {record.level}"
            return f"  {table} at {record.address:#x}: {record.entry:#018x}"
        case _:
            return "RESET"


def format_line(record: r.Record) -> str:
    cpu = "-" if record.cpu is None else f"cpu{record.cpu}"
    return f"{record.time_ns / 1e9:11.6f} {cpu:<5} {describe(record)}"
