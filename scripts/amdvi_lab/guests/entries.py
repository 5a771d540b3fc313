# SPDX-License-Identifier: GPL-2.0-or-later
"""Where a stack enters the IOMMU's driver, and the layers above that."""

from collections.abc import Callable
from dataclasses import dataclass

from amdvi_lab.guests.stacks import Frame, Stack, is_in, is_named, kind_of


@dataclass(frozen=True)
class Entries:
    """Indexes into a stack; None where it has no such frame."""

    innermost: int  # the first frame that is not of a helper
    driver: int | None  # the driver's function that was called from outside it
    layer: int | None  # the same for the IOMMU and DMA layers
    user: int | None  # the caller of those
    leaves_flush_to_user: bool


def entries_of(stack: Stack) -> Entries:
    kind = kind_of(stack)

    def own_from(start: int) -> int | None:
        own = (n for n in range(start, len(stack)) if not is_in(stack[n], kind.helpers))
        return next(own, None)

    def outermost(is_within: Callable[[Frame], bool]) -> int | None:
        """Of the first run of such frames. Without files, a static function may belong to any."""
        last = None
        for place, frame in enumerate(stack):
            if is_within(frame):
                last = place
            elif last is not None and frame.file and not is_in(frame, kind.helpers):
                break
        return last

    layer = outermost(lambda f: is_in(f, kind.driver, kind.dma_layers) and not is_in(f, kind.users))
    return Entries(
        innermost=own_from(0) or 0,
        driver=outermost(lambda frame: is_in(frame, kind.driver)),
        layer=layer,
        user=None if layer is None else own_from(layer + 1),
        leaves_flush_to_user=layer is not None and stack[layer].function in kind.not_flushing,
    )


def sender_of(stack: Stack) -> Frame:
    """The function that chose a command. Those within it send any command, or any wait."""
    kind, first = kind_of(stack), entries_of(stack).innermost
    own = (frame for frame in stack[first:] if not is_named(frame, kind.sending + kind.waiting))
    return next(own, stack[first])


def device_drivers_place(stack: Stack) -> int:
    """The innermost frame that is not of the DMA API, an allocator or the like."""
    kind = kind_of(stack)

    def is_own(frame: Frame) -> bool:
        is_nameless_module = bool(frame.module and not frame.file)
        return is_nameless_module or not is_in(frame, kind.helpers, kind.dma_layers, kind.services)

    return next((place for place, frame in enumerate(stack) if is_own(frame)), 0)
