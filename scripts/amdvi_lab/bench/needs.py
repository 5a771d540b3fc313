# SPDX-License-Identifier: GPL-2.0-or-later
"""What a way of giving memory to a device needs from the machine that it is measured on."""

from dataclasses import dataclass

from amdvi_lab.bench.place import Place
from amdvi_lab.text.messages import say
from amdvi_lab.text.units import format_size


@dataclass(frozen=True)
class Needs:
    iommufd: bool = False
    hugetlb_page: int = 0  # in bytes; 0 for no hugetlb pages

    def _pages(self, size: int) -> int:
        return -(-size // self.hugetlb_page)

    def kernel_options(self, size: int) -> str:
        """Has a guest reserve hugetlb pages for `size` bytes."""
        if not self.hugetlb_page:
            return ""
        return f"hugepagesz={self.hugetlb_page} hugepages={self._pages(size)}"

    def _lacking(self, place: Place, size: int) -> str | None:
        if not (machine := place.machine):
            return None
        if self.iommufd and machine.run("test", "-d", "/dev/vfio/devices", check=False).status:
            return "iommufd with VFIO's character devices"
        if self.hugetlb_page:
            file = f"/sys/kernel/mm/hugepages/hugepages-{self.hugetlb_page >> 10}kB/free_hugepages"
            if int(machine.run("cat", file, check=False).text or 0) < self._pages(size):
                pages = format_size(self.hugetlb_page)
                return f"{format_size(size)} of free hugetlb pages of {pages}"
        return None

    def are_met(self, place: Place, method: str, size: int) -> bool:
        """A borrowed machine is not reconfigured. If it lacks something, this tells the user."""
        if lacking := self._lacking(place, size):
            say(f"leaving out {method}: the target lacks {lacking}")
        return not lacking
