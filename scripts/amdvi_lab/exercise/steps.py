# SPDX-License-Identifier: GPL-2.0-or-later
"""What a step is, and the steps that are not in guest-image/exercise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from amdvi_lab.build import kselftests
from amdvi_lab.build.parts import LINUX_SERIES
from amdvi_lab.vm import Vm

# A step's script exits with this if the kernel cannot do it. Its last line then says why.
CANNOT = 77


@dataclass(frozen=True)
class Step:
    name: str
    script: str  # for `sh -e`
    # These run on the host, and return a further script for the guest.
    host_actions: tuple[Callable[[Vm], str], ...] = ()


def _load(module: str) -> str:
    """Only if it is absent, since a guest that has slept hangs when it reads the host's files."""
    return f"[ -e /sys/module/{module} ] || modprobe {module} 2>&- || true"


def programs(interface: str, *names: str) -> Iterator[Step]:
    """Steps of `iommu-exercise`. `interface` is vfio, iommufd or sva."""
    module = {"vfio": "vfio_pci", "iommufd": "iommufd", "sva": "uio_pci_generic_sva"}[interface]
    option = " --iommufd" if interface == "iommufd" else ""
    for name in names:
        script = f"{_load(module)}; iommu-exercise{option} {name}"
        yield Step(f"{interface}/{name.removeprefix('sva_').replace('_', '-')}", script)


# `drive` waits for the drive at a PCI address, and prints its node. `round_trip` writes to it in
# pieces of several sizes, and reads them back. Its pause is for lazy mode's timer, after which
# the IOVAs are used again.
FUNCTIONS = f"""
cannot() {{ echo "$*" >&2; exit {CANNOT}; }}
drive() {{
    for attempt in $(seq 400); do
        for disk in /sys/bus/pci/devices/$1/*/*/nvme*n1 /sys/bus/pci/devices/$1/*/block/*; do
            [ -b /dev/${{disk##*/}} ] && echo /dev/${{disk##*/}} && return
        done
        sleep 0.05
    done
    echo "no drive appeared at $1" >&2
    return 1
}}
round_trip() {{
    node=$(drive $1)
    for size in 4096 12288 65536 1048576; do
        head -c $((3 * size)) /dev/urandom >/tmp/sent
        dd if=/tmp/sent of=$node bs=$size oflag=direct status=none
        dd if=$node bs=$size count=3 iflag=direct status=none | cmp - /tmp/sent
        sleep 0.02
    done
}}
needs_nvme() {{ [ -e /sys/bus/pci/drivers/nvme ] || cannot "needs CONFIG_BLK_DEV_NVME"; }}
"""
FIRST_DRIVE = "0000:00:03.0"


def _with_nvme(name: str, script: str, *host_actions: Callable[[Vm], str]) -> Step:
    return Step(name, f"{FUNCTIONS}needs_nvme\n{script}", host_actions)


def drive_io(name: str, address: str = FIRST_DRIVE) -> Step:
    return _with_nvme(f"dma-api/{name}", f"round_trip {address}")


def retype(address: str = FIRST_DRIVE) -> Step:
    """Gives the drive's group each type of default domain. That also frees its interrupts."""
    script = f"""
cd /sys/bus/pci/devices/{address}
original=$(cat iommu_group/type)
for type in identity DMA-FQ DMA $original; do
    echo {address} >driver/unbind
    echo $type >iommu_group/type || refused=$type
    echo {address} >/sys/bus/pci/drivers_probe
    round_trip {address}
done
[ -z "$refused" ] || cannot "the group cannot become $refused"
"""
    return _with_nvme("dma-api/each-domain-type", script)


def virtio_io(address: str) -> Step:
    script = f"""
{_load("virtio_blk")}
[ -e /sys/bus/virtio/drivers/virtio_blk ] || cannot "needs CONFIG_VIRTIO_BLK"
round_trip {address}
"""
    return Step("dma-api/virtio-with-ats", FUNCTIONS + script)


# Of a drive's interrupts, only the admin queue's can be moved. A rescan raises it.
MOVE_INTERRUPTS = _with_nvme(
    "dma-api/interrupts-move",
    """
[ $(nproc) -gt 1 ] || cannot "needs two CPUs"
for controller in /sys/class/nvme/*; do
    irq=$(awk -F: "/${controller##*/}q0/ { print \\$1 + 0 }" /proc/interrupts)
    for cpu in 0 1 0; do
        echo $cpu >/proc/irq/$irq/smp_affinity_list
        echo 1 >$controller/rescan_controller
        sleep 0.02
    done
done
""",
)
REMOVE_AND_RESCAN = _with_nvme(
    "hot-plug/remove-and-rescan",
    f"""
echo 1 >/sys/bus/pci/devices/{FIRST_DRIVE}/remove
echo 1 >/sys/bus/pci/devices/0000:00:05.0/remove
echo 1 >/sys/bus/pci/rescan
round_trip {FIRST_DRIVE}
""",
)


def hot_plug(port: str) -> Step:
    def plug(vm: Vm) -> str:
        return f"{FUNCTIONS}round_trip {vm.plug(f'nvme,id=plugged,bus={port},size=8M')}"

    def unplug(vm: Vm) -> str:
        vm.unplug("plugged")
        return "true"

    script = '[ -n "$(ls /sys/bus/pci/slots)" ] || cannot "needs CONFIG_HOTPLUG_PCI"'
    return _with_nvme("hot-plug/drive-comes-and-goes", script, plug, unplug)


def vfio_selftest(name: str, options: str = "") -> Step:
    """One of Linux's own, on an igb. It is from our kernel's version, so an older may fail it."""
    script = f"""
(echo {LINUX_SERIES}; uname -r) | sort -Vc 2>&- || cannot "needs Linux {LINUX_SERIES} or later"
{_load("vfio_pci")}; {_load("iommufd")}
[ -e /dev/iommu -a -e /sys/class/vfio-dev ] || cannot "needs CONFIG_IOMMUFD"
[ -e /dev/vfio/vfio ] || cannot "needs CONFIG_VFIO_CONTAINER"
card=$(dirname $(grep -l 0x10c9 /sys/bus/pci/devices/*/device))
[ ! -e $card/driver ] || echo ${{card##*/}} >$card/driver/unbind
echo vfio-pci >$card/driver_override
echo ${{card##*/}} >/sys/bus/pci/drivers_probe
echo ${{card##*/}} >/tmp/card
"""

    def run(vm: Vm) -> str:
        vm.put(kselftests.RECIPE.ensure() / f"vfio_{name}_test", "/tmp/selftest")
        return f"/tmp/selftest {options} $(cat /tmp/card)"

    return Step(f"vfio/{name.replace('_', '-')}", FUNCTIONS + script, (run,))


def _then_round_trip(vm: Vm) -> str:
    """The first script has ended with its kernel."""
    return (
        f"{FUNCTIONS}round_trip {FIRST_DRIVE}" if vm.boots > 1 else "echo no new kernel >&2; false"
    )


SUSPEND = _with_nvme(
    "restart/suspend",
    f"""
grep -qs deep /sys/power/mem_sleep || cannot "needs CONFIG_SUSPEND"
round_trip {FIRST_DRIVE}
echo mem >/sys/power/state
round_trip {FIRST_DRIVE}
""",
)
KEXEC = _with_nvme(
    "restart/kexec",
    f"""
[ -e /proc/sys/kernel/kexec_load_disabled ] || cannot "needs CONFIG_KEXEC_FILE"
round_trip {FIRST_DRIVE}
kexec-self
""",
    _then_round_trip,
)
KDUMP = _with_nvme(
    "restart/kdump",
    f"""
grep -q 'Crash kernel' /proc/iomem || cannot "needs CONFIG_CRASH_DUMP"
[ -e /proc/sysrq-trigger ] || cannot "needs CONFIG_MAGIC_SYSRQ"
kexec-self --on-crash
round_trip {FIRST_DRIVE}
echo c >/proc/sysrq-trigger
""",
    _then_round_trip,
)
