# SPDX-License-Identifier: GPL-2.0-or-later
"""Named DMA strategies, and a guest whose own drivers can be run on one."""

from dataclasses import dataclass
from typing import Any

from amdvi_lab.machine.catalogue import CABLED_PORTS
from amdvi_lab.target import Target

DEBUGFS = "/sys/kernel/debug/dma_strategy"

# Both ends are this machine's, so each port must accept a local sender.
CONNECT_PORTS = """
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
ifconfig eth0 10.0.0.1
ifconfig eth1 10.0.0.2
for attempt in $(seq 600); do
    [ "$(cat /sys/class/net/eth[01]/operstate | grep -cx up)" = 2 ] && exit
    sleep 0.05
done
echo 'the ports have no link' >&2
exit 1
"""


@dataclass(frozen=True)
class Strategy:
    reuse: str = "single-use"
    invalidation: str | None = None
    iova: str | None = None

    def parameters(self) -> str:
        return " ".join(f"dma_strategy.{k}={v}" for k, v in vars(self).items() if v)

    def guest(self, more_parameters: str = "") -> dict[str, Any]:
        """VmConfig's fields, for a guest with two ports and Linux's driver for them."""
        append = f"{self.parameters()} {more_parameters}".strip()
        return {"append": append, "load": ["igb"], "devices": CABLED_PORTS}


PRESETS = {
    "strict": Strategy("single-use", "strict", "magazines"),
    "async": Strategy("single-use", "async", "magazines"),
    "one-lock": Strategy("single-use", "global", "tree"),
    "global-queue": Strategy("single-use", "global", "magazines"),
    "tree": Strategy("single-use", "per-cpu", "tree"),
    "lazy": Strategy("single-use", "per-cpu", "magazines"),
    "identity": Strategy("single-use", "per-cpu", "identity"),
    "kmalloc": Strategy("single-use", "per-cpu", "kmalloc"),
    "shared": Strategy("shared", "strict", "magazines"),
    "persistent": Strategy("persistent", "strict", "magazines"),
    "optimistic": Strategy("optimistic", "strict", "magazines"),
    "direct": Strategy("direct"),
}


def prepare_for_loads(guest: Target) -> None:
    """Prepares the drive and the NICs for `dma-load`. It overwrites the start of the drive."""
    guest.shell("dma-load pattern | dd of=/dev/nvme0n1 bs=64K iflag=fullblock oflag=direct")
    guest.shell(CONNECT_PORTS)


def statistics(guest: Target) -> dict[str, int]:
    lines = (line.split() for line in guest.shell(f"cat {DEBUGFS}/stats").splitlines())
    return {name: int(value) for name, value in lines if value.isdigit()}
