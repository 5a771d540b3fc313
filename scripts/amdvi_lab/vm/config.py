# SPDX-License-Identifier: GPL-2.0-or-later
"""What to boot, and the QEMU command line that does it."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from amdvi_lab import build, host, profile
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.paths import cache_root
from amdvi_lab.selection import Selection
from amdvi_lab.vm import modules

IOMMU_DEVICES = {
    "shared": "amd-iommu-shared",
    "stock": "amd-iommu,dma-remap=on,intremap=on",
    "intel": "intel-iommu,intremap=on",
    "none": "",
}

# Zen 3, as in the target Ryzen. Under -icount every iteration of a `rep` counts, so hide the
# features that make the guest copy byte by byte. check=off: TCG lacks a few others.
CPU = "EPYC-Milan-v1,erms=off,fsrm=off,check=off"

DISK_BYTES = 1 << 30
MIN_MEMORY = 128 << 20
MAX_CPUS = 64
VFIO_USER_WINDOW = 1 << 48


def escape(value: object) -> str:
    """For a value within one of QEMU's comma-separated options."""
    return str(value).replace(",", ",,")


def cabled_ports() -> list[str]:
    """Two igb ports, not in neighbouring slots, where their virtual functions would overlap."""
    arguments = []
    for slot in "9b":
        arguments += ["-netdev", f"hubport,id=port{slot},hubid=0"]
        arguments += ["-device", f"igb,addr={slot}.0,netdev=port{slot},romfile="]
    return arguments


def parse_size(text: str) -> int:
    """As for QEMU's -m, a bare number is MiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(?:i?B)?)?", text.strip(), re.IGNORECASE)
    if not match:
        raise UsageError(f"--memory takes a size such as 512M or 2G, not '{text}'")
    return int(float(match[1]) * 1024 ** ("KMGT".index((match[2] or "M").upper()) + 1))


@dataclass(frozen=True)
class VmConfig:
    """The fields are `amdvi-lab run`'s options."""

    iommu: str = "shared"
    profile: str | None = None
    properties: Sequence[str] = ()
    kernel: Path | None = None
    debug_kernel: bool = False
    modules: Path | None = None
    append: str = ""
    cpus: int | None = None
    memory: str = "1G"
    share: Path | None = None
    trace: Path | None = None
    trace_translations: bool = False
    trace_filter: Selection = field(default_factory=Selection)
    check: bool = False
    check_grace: float | None = None
    inject: str | None = None
    icount: bool = False
    cold: bool = False
    accel: str = "tcg"
    gdb_port: int | None = None
    vfio_user: Sequence[Path] = ()
    vfio_user_accel: bool = False
    qemu_args: Sequence[str] = ()
    load: Sequence[str] = ()
    vfio_user_shadow: bool = False

    def validate(self) -> None:
        self._validate_iommu()
        self.iommu_device(None)  # Reads any profile.
        if self.cpus is not None and not 1 <= self.cpus <= MAX_CPUS:
            raise UsageError(f"--cpus must be from 1 to {MAX_CPUS}")
        if parse_size(self.memory) < MIN_MEMORY:
            raise UsageError(f"--memory must be at least {MIN_MEMORY >> 20}M")
        for option, folder in (("--share", self.share), ("--modules", self.modules)):
            if folder and not folder.is_dir():
                raise UsageError(f"{option}: {folder} is not a folder")
        for path in self.vfio_user:
            if not path.is_socket():
                raise UsageError(f"--vfio-user: {path} is not a socket")
        if self.vfio_user_shadow and not (self.vfio_user or self.vfio_user_accel):
            raise UsageError("--vfio-user-shadow needs --vfio-user or --vfio-user-accel")
        if self.trace:
            _check_writable(self.trace)
        if self.check and self.trace and self.trace.exists() and not self.trace.is_file():
            raise UsageError(f"--check reads the trace back, so {self.trace} must be a file")
        if self.kernel and self.debug_kernel:
            raise UsageError("--kernel and --debug-kernel each choose the kernel")
        if self.kernel:
            _check_kernel(self.kernel)
        if self.accel == "kvm" and self.icount:
            raise UsageError("--icount needs --accel tcg")
        if self.accel == "kvm" and (reason := host.why_no_kvm()):
            raise LabError(f"cannot use KVM: {reason}")

    def _validate_iommu(self) -> None:
        if self.iommu not in IOMMU_DEVICES:
            raise UsageError(f"--iommu must be one of {', '.join(IOMMU_DEVICES)}")
        for option in ("profile", "trace", "check", "inject", "vfio_user_shadow"):
            if getattr(self, option) and self.iommu != "shared":
                raise UsageError(f"--{option.replace('_', '-')} needs --iommu shared")
        if (self.trace_translations or self.trace_filter) and not (self.trace or self.check):
            raise UsageError("the options that start with --trace- need --trace")
        if self.check_grace is not None and not self.check:
            raise UsageError("--check-grace needs --check")
        if self.properties and self.iommu == "none":
            raise UsageError("--set needs an IOMMU")
        for setting in self.properties:
            if not re.match(r"[\w-]+=", setting):
                raise UsageError(f"--set takes PROPERTY=VALUE, not '{setting}'")

    def kernel_file(self) -> Path:
        """Built first, if need be."""
        return self.kernel or build.artifact("debug-kernel" if self.debug_kernel else "kernel")

    def module_folder(self) -> Path | None:
        """Where that kernel's modules are, if any are to be loaded."""
        if not self.kernel:
            return self.modules or (self.kernel_file().parent if self.load else None)
        folder = self.modules or modules.beside(self.kernel)
        if self.load and not folder:
            raise UsageError("--load needs --modules, to say where that kernel's are")
        return folder

    def symbols_file(self) -> Path | None:
        kernel = self.kernel_file().resolve()
        if kernel.is_relative_to(cache_root().resolve() / "results"):
            return kernel.with_name("vmlinux")
        if kernel.match("arch/x86/boot/bzImage") and (kernel.parents[3] / "vmlinux").is_file():
            return kernel.parents[3] / "vmlinux"
        with kernel.open("rb") as file:
            return kernel if file.read(4) == b"\x7fELF" else None

    def iommu_device(self, trace: Path | None) -> str:
        from_file = self.profile and self.profile not in profile.BUILT_IN
        values = {
            "profile": None if from_file else self.profile,
            "trace": trace,
            "trace-translations": "on" if self.trace_translations else None,
            "check": "on" if self.check else None,
            "check-grace-ns": None if self.check_grace is None else round(self.check_grace * 1e9),
            "inject": self.inject,
        }
        settings = [f"{name}={value}" for name, value in values.items() if value is not None]
        settings += profile.load(Path(str(self.profile))).properties() if from_file else []
        settings += ["npcache=on"] if self.vfio_user_shadow else []
        settings += [*self.trace_filter.properties(), *self.properties]
        return ",".join([IOMMU_DEVICES[self.iommu], *map(escape, settings)])

    def options(self) -> list[str]:
        """Those of `amdvi-lab run` that give this configuration."""
        names = {"properties": "set", "qemu_args": "qemu-arg", "gdb_port": "gdb"}
        words = []
        for name, value in vars(self).items():
            option = f"--{names.get(name, name).replace('_', '-')}"
            if value == getattr(VmConfig(), name):
                continue
            if isinstance(value, Selection):
                words += [f"--trace-{criterion}={item}" for criterion, item in value.items()]
            elif value is True or name == "gdb_port":
                words.append(option)
            else:
                items = value if isinstance(value, list | tuple) else [value]
                words += [f"{option}={item}" for item in items]
        return words


def _check_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"--trace: cannot write {path}")


def _check_kernel(path: Path) -> None:
    try:
        with path.open("rb") as file:
            head = file.read(0x206)
    except OSError as error:
        raise UsageError(f"--kernel: {path}: {error.strerror}") from None
    if not head.startswith(b"\x7fELF") and head[0x202:] != b"HdrS":
        raise LabError(f"{path} is not a kernel: it is neither a bzImage nor a vmlinux")


@dataclass(frozen=True)
class Wiring:
    """Where a VM's files and channels are. By default, it needs no harness to run."""

    initrd: Path | None = None
    console: str = "stdio,signal=off"
    disk: str = f"driver=null-co,size={DISK_BYTES},read-zeroes=on,snapshot=on"
    agent_fd: int | None = None
    qmp_fd: int | None = None
    vfio_user: Sequence[Path] = ()
    trace: Path | None = None  # if the configuration names none


def _kernel_command_line(config: VmConfig, wiring: Wiring) -> str:
    # panic=-1 and -no-reboot make QEMU exit on a panic; reboot=t works before ACPI is up.
    words = ["console=ttyS0", "panic=-1", "reboot=t", "oops=panic", "loglevel=5"]
    words += ["earlyprintk=ttyS0", "mitigations=off"]
    # A busy host makes an emulated timer look broken.
    words += ["no_timer_check", "tsc=reliable"]
    words += ["nokaslr", "norandmaps"] if config.icount or config.gdb_port else []
    if wiring.agent_fd is not None:
        words += ["amdvi_agent=1"]
    elif config.share:
        words += ["amdvi_share=1"]
    return " ".join([*words, config.append]).strip()


def _machine(config: VmConfig) -> list[str]:
    # Interrupt remapping needs the IOAPIC in user space.
    accel = "kvm,kernel-irqchip=split" if config.accel == "kvm" else "tcg"
    argv = ["-machine", "q35,sata=off,smbus=off,i8042=off", "-accel", accel, "-cpu", CPU]
    argv += ["-smp", str(config.cpus or (1 if config.icount else 2))]
    memory = f"{parse_size(config.memory) >> 20}M"
    argv += ["-m", memory]
    if config.vfio_user_shadow:
        # So that a server can be given pages of it
        argv += ["-object", f"memory-backend-memfd,id=ram,share=on,size={memory}"]
        argv += ["-machine", "memory-backend=ram"]
    argv += ["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"]
    if config.icount:
        # Without the seed and the fixed clock, counts differ from boot to boot.
        argv += ["-icount", "shift=0,sleep=off", "-seed", "1", "-rtc", "base=2020-01-01,clock=vm"]
    if config.gdb_port:
        argv += ["-gdb", f"tcp:127.0.0.1:{config.gdb_port}", "-S"]
    return argv


def _devices(config: VmConfig, wiring: Wiring) -> list[str]:
    # The IOMMU must precede the devices behind it. Each of those has a slot, so a group, to itself.
    devices = [config.iommu_device(config.trace or wiring.trace)] if config.iommu != "none" else []
    devices += [
        "nvme,addr=03.0,drive=scratch,serial=scratch",
        f"edu,addr=04.0,dma_mask={(1 << 64) - 1:#x}",
        "dma-probe,addr=05.0",
    ]
    argv = ["-drive", f"id=scratch,if=none,{wiring.disk}"]

    # Virtio bypasses the IOMMU, so a broken driver cannot garble what the harness hears.
    if wiring.agent_fd is not None:
        argv += ["-chardev", f"socket,id=agent,fd={wiring.agent_fd}"]
        devices += [
            "virtio-serial-pci,addr=06.0,max_ports=2,disable-legacy=on",
            "virtserialport,chardev=agent,name=amdvi-lab",
        ]
    if config.share:
        share = escape(config.share.absolute())
        argv += ["-fsdev", f"local,id=share,security_model=none,multidevs=remap,path={share}"]
        devices += ["virtio-9p-pci,addr=07.0,fsdev=share,mount_tag=share,disable-legacy=on"]

    window = 0 if config.vfio_user_shadow else VFIO_USER_WINDOW
    for slot, path in enumerate([*wiring.vfio_user, *config.vfio_user], 8):
        socket = {"type": "unix", "path": str(path)}
        options = {"addr": f"{slot:02x}.0", "socket": socket, "dma-window": window}
        devices.append(json.dumps({"driver": "vfio-user-pci", **options}))
    return argv + [word for device in devices for word in ("-device", device)]


def command_line(config: VmConfig, wiring: Wiring) -> list[str]:
    """Builds what it names, if need be."""
    argv = [str(build.artifact("qemu")), *_machine(config)]
    argv += ["-kernel", str(config.kernel_file())]
    argv += ["-initrd", str(wiring.initrd or build.artifact("initrd"))]
    argv += ["-append", _kernel_command_line(config, wiring)]
    argv += ["-chardev", f"{wiring.console},id=console", "-serial", "chardev:console"]
    if wiring.qmp_fd is not None:
        argv += [
            "-chardev",
            f"socket,id=qmp,fd={wiring.qmp_fd}",
        ]
        argv += ["-object", "monitor-qmp,id=monitor,chardev=qmp"]
        argv += ["-run-with", "exit-with-parent=on"]
    return [*argv, *_devices(config, wiring), *config.qemu_args]
