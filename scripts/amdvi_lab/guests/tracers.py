# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux's tracers that replace a return address on the stack with that of a trampoline."""

from collections.abc import Mapping
from typing import NamedTuple


class Tracer(NamedTuple):
    trampolines: tuple[str, ...]  # its names in different versions
    hooks: tuple[str, ...]  # the same for the function that is about to replace the address
    argument: int  # which of that function's points at the address, from 1
    is_pt_regs: bool  # or points at a pt_regs, whose sp does
    handler: str  # what the trampoline calls


TRACERS = (
    Tracer(
        trampolines=("return_to_handler",),
        hooks=("function_graph_enter", "function_graph_enter_regs"),
        argument=4,
        is_pt_regs=False,
        handler="ftrace_return_to_handler",
    ),
    # Kretprobes since Linux 5.18, and before that
    Tracer(
        trampolines=("arch_rethook_trampoline",),
        hooks=("arch_rethook_prepare",),
        argument=2,
        is_pt_regs=True,
        handler="rethook_trampoline_handler",
    ),
    Tracer(
        trampolines=("__kretprobe_trampoline", "kretprobe_trampoline"),
        hooks=("arch_prepare_kretprobe",),
        argument=2,
        is_pt_regs=True,
        handler="trampoline_handler",
    ),
)


def trampolines(addresses: Mapping[str, int]) -> list[int]:
    names = (name for tracer in TRACERS for name in tracer.trampolines)
    return [addresses[name] for name in names if name in addresses]


def hooks(addresses: Mapping[str, int]) -> list[tuple[int, int, int]]:
    """If one is missing, QEMU reports each stack that its trampoline cuts short."""
    return [
        (addresses[name], tracer.argument, int(tracer.is_pt_regs))
        for tracer in TRACERS
        for name in tracer.hooks
        if name in addresses
    ]


def missing(addresses: Mapping[str, int]) -> list[str]:
    """The trampolines that the kernel must have, but has under no name that we know."""
    return [
        tracer.trampolines[0]
        for tracer in TRACERS
        if addresses.keys() & {*tracer.hooks, tracer.handler}
        and not addresses.keys() & set(tracer.trampolines)
    ]
