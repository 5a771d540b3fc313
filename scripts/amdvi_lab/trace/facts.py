# SPDX-License-Identifier: GPL-2.0-or-later
"""Puts the facts of a finding into words.

The checker writes a fact as a keyword, or as a JSON object with numbers and an optional keyword in
`kind`; see hw/dma-check/report/finding.h. Any other value stays as it is: the sentences in traces
before version 3, and whatever a user's own rule records.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from amdvi_lab.selection import format_device
from amdvi_lab.trace import layout

# Why a command did not help, though it covers the entry
WHY_NOT_COMPLETED = {
    "dropped": "fault injection dropped it",
    "delayed": "fault injection held it back past its completion wait",
    "being-delayed": "fault injection is holding it back",
    "before-iommu": "it came before the IOMMU's own entry was invalidated",
    "freed-before-wait": "the memory was freed before its completion wait",
    "no-wait": "no completion wait has followed it",
    "no-poll": "a completion wait has followed it, but no CPU has read its semaphore",
    "in-ring": "it is still pending in the ring: no completion wait was seen through",
    "ring-stopped": "it is still pending: the ring has stopped",
    "request-under-way": "it completed, but the device's request was still under way",
}
KEYWORDS = {
    "why": {
        "no-pde": "its PDE bit is clear, so it leaves directory entries cached",
        "part-of-page": "its range is only a part of this large page",
        "part-of-directory": "its range is only a part of what this directory entry maps",
        "part-of-span": "its range is only a part of this entry's span",
        "not-for-gcr3": "a GCR3 entry goes only with PDE and the whole range",
        "not-for-domain": "a domain goes only with PDE and the whole range",
        "not-for-device": "it reaches the IOMMU's caches, not the device's own,"
        " which takes INVALIDATE_IOTLB_PAGES",
        "not-for-dte": "it does not reach device table entries,"
        " which takes INVALIDATE_DEVTAB_ENTRY",
        "guest-for-host": "it has GN and a PASID, and this entry has neither",
        "host-for-guest": "its GN and PDE bits are clear, so it leaves a guest's"
        " directories and roots cached",
        "other-pasid": "it names another PASID",
        "other-range": "its range does not reach this address",
        "other-device": "it names another device",
        "other-domain": "it names another domain",
        "only-waits": "this CPU's next wait, with no such invalidation before it",
        **WHY_NOT_COMPLETED,
    },
    "due": {
        "task-returned": "when the task that made the store returned to user space,"
        " ended its work item or exited",
    },
    "seems": {
        "truncated": "this mapping's address, cut to 32 bits",
        "physical": "this mapping's physical address",
        "null": "a null pointer",
        "mapping-error": "the error that a failed map returns",
        "virtual": "a CPU's virtual address",
        "ram": "a physical address, since RAM is there",
    },
    "there": {"unused-block": "a block of its pool that is not in use, or the pool's own padding"},
    "nearest": {"none": "nothing is mapped for this device"},
}
TABLES = {
    "host": "host",
    "guest": "guest",
    "gcr3": "GCR3",
    "devices": "device table",
    "interrupts": "interrupt table",
}
REGISTERS = {
    0x0000: "the device table's base",
    0x0008: "the command ring's base",
    0x0018: "the control register",
    0x2000: "the command ring's head",
    0x2008: "the command ring's tail",
    0x2010: "the event log's head",
    0x2020: "the status register",
    0x2030: "the page request log's head",
}
NEXT_LEVEL_BITS = range(9, 12)
LINUX_USES_OF_BITS = {
    9: "special pages",
    10: "userfaultfd write protection",
    11: "soft-dirty tracking",
    57: "device memory (devmap)",
    58: "the saved dirty bit",
    59: "protection keys",
    60: "protection keys",
}
MAPPINGS = {
    "buffer": "buffer",
    "list": "scatter list",
    "link": "linked buffer",
    "coherent": "coherent memory",
    "block": "pool block",
}
# By the device's rights: read 1, write 2
DIRECTIONS = {0: "in no direction", 1: "to the device", 2: "from the device", 3: "both ways"}
RIGHTS = {1: "read only", 2: "write only", 3: "read and write"}


def _store(kind: str, level: int, address: int, before: int, after: int) -> str:
    if kind == "register":
        return f"{after:#x} to {REGISTERS.get(address, 'a register')}, which held {before:#x}"
    what = f"level {level} {TABLES[kind]} entry" if level else f"{TABLES[kind]} word"
    return f"{what} at {address:#x} went from {before:#x} to {after:#x}"


def _required_command(
    kind: str, device: int, domain: int, pasid: int, address: int, shift: int
) -> str:
    """`kind` is the cache that may hold the entry."""
    if shift > 64:
        raise ValueError
    where = "" if pasid == layout.NO_PASID else f" PASID {pasid}"
    where += f", {address:#x}-{address + (1 << shift) - 1:#x}" if shift else ", the whole range"
    command = {
        "dte": f"INVALIDATE_DEVTAB_ENTRY for {format_device(device)}",
        "irte": f"INVALIDATE_INTERRUPT_TABLE for {format_device(device)}",
        "ats": f"INVALIDATE_IOTLB_PAGES for {format_device(device)}{where}",
        "iotlb": f"INVALIDATE_IOMMU_PAGES for domain {domain}{where}",
    }.get(kind, f"INVALIDATE_IOMMU_PAGES with PDE for domain {domain}{where}")
    return f"{command}, and a completion wait"


def _table_entry(level: int, entry: int, address: int, kind: str = "") -> str:
    """`kind` is what a walk makes of the entry."""
    text = f"level {level} entry {entry:#x} at {address:#x}"
    return f"{kind} ({text})" if kind else text


def _held_buffer(kind: str, first: int, last: int) -> str:
    return f"a pointer for {'writing' if kind == 'write' else 'reading'} {first:#x}-{last:#x}"


def _sent_command(word0: int, word1: int, kind: str = "unknown command") -> str:
    return f"{kind} {word0:#018x} {word1:#018x}"


def _software_bits(software_bits: int) -> str:
    def explain(bit: int) -> str:
        use = LINUX_USES_OF_BITS.get(bit)
        to_cpu = f"Linux uses for {use}" if use else "a CPU ignores"
        to_iommu = "reads as NextLevel" if bit in NEXT_LEVEL_BITS else "reserves"
        return f"bit {bit} is set, which {to_cpu} and the IOMMU {to_iommu}"

    return "; ".join(explain(bit) for bit in range(64) if software_bits >> bit & 1)


def _mapping(kind: str, first: int, last: int, size: int, rights: int) -> str:
    """The `size` of a scatter list is its number of entries."""
    length = f"{last - first + 1} bytes" + (f", in a list of {size}" if kind == "list" else "")
    return f"{MAPPINGS[kind]} {first:#x}-{last:#x} ({length}), {DIRECTIONS[rights]}"


def _unmap(kind: str, first: int, size: int, rights: int) -> str:
    unit = "entries" if kind == "list" else "bytes"
    return f"{MAPPINGS[kind]} {first:#x} ({size} {unit}), {DIRECTIONS[rights]}"


def _access(kind: str, first: int, last: int, stray: int, target: int | None = None) -> str:
    """`stray` is the first byte that is wrong, and `target` is where that byte went."""
    part = "it" if stray == first else "the stray part"
    fate = "faulted" if target is None else f"reached {target:#x}"
    return f"{kind} of {last - first + 1} bytes at {first:#x}; {part} {fate}"


def _overrun(kind: str, bytes: int) -> str:
    return {
        "no-block": "no block of this pool's page is in use",
        "past": f"up to {bytes} bytes past its end",
        "before": f"from {bytes} bytes before its start",
    }[kind]


def _memory_hit(
    address: int, is_own: int, kind: str = "", offset: int = 0, object_size: int = 0
) -> str:
    """`kind` is the name of the slab cache, if the address is in one and that can be read."""
    if not object_size:
        page = "the rest of that page" if is_own else "another page"
        return f"{address:#x} is in {page}, which is no slab"
    which = "the same object" if is_own else "another object"
    return f"{address:#x} is {offset} bytes into {which} of {kind or f'{object_size} bytes'}"


def _neighbours(pointer_at: int = 0, kind: str = "", object_size: int = 0, **_: int) -> str:
    if pointer_at:
        return f"{pointer_at:#x} holds a kernel pointer"
    return f"its page has other objects of {kind or f'{object_size} bytes'}"


def _freed_memory(kind: str, address: int, size: int) -> str:
    return f"{'an object' if kind == 'object' else 'pages'} of {size} bytes at {address:#x}"


def _range(kind: str, first: int, last: int, target: int, rights: int) -> str:
    place = f"the table at {target:#x}" if kind == "mount" else f"{target:#x}"
    return f"{first:#x}-{last:#x} to {place}, {RIGHTS[rights]}"


def _device_entry(device: int, word0: int, word1: int) -> str:
    return f"{format_device(device)} has {word0:#018x} {word1:#018x}"


def argument(name: str, first: int = 0, last: int = 0, id: int = 0, **_: int) -> str:
    """One that a flush function was given"""
    ids = {
        "device": f"device {format_device(id)}",
        "domain": f"domain {id}",
        "pasid": f"PASID {id}",
    }
    return ids.get(name, f"{first:#x}-{last:#x}" if first <= last else "an empty range")


def _use(kind: str, **numbers: int) -> dict[str, str | int]:
    return {"access": "ATS request" if kind == "ats" else kind, **numbers}


# By the fact's name. Each takes the members of the fact's object.
WORDINGS: dict[str, Callable[..., object]] = {
    "store": _store,
    "owed": _required_command,
    "present": _table_entry,
    "cached": _held_buffer,
    "sent": _sent_command,
    "note": _software_bits,
    "use": _use,
    **dict.fromkeys(("mapping", "below", "above"), _mapping),
    **dict.fromkeys(("asked", "tables"), _range),
    **dict.fromkeys(("entry", "alias"), _device_entry),
    "as": _unmap,
    "access": _access,
    "overrun": _overrun,
    "there": _memory_hit,
    "beside": _neighbours,
    "memory": _freed_memory,
}


def in_words(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return KEYWORDS.get(name, {}).get(value, value)
    if isinstance(value, dict) and name in WORDINGS:
        # A user's rule may have a fact of this name with other members.
        with suppress(TypeError, ValueError, KeyError):
            return WORDINGS[name](**value)
    return value
