# SPDX-License-Identifier: GPL-2.0-or-later
"""What to boot. Each option of `amdvi-lab run` is declared here, once, as a field."""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from amdvi_lab import host, profile
from amdvi_lab.build import kconfig as kernel_options
from amdvi_lab.build import parts as series
from amdvi_lab.build import prebuilt
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.guests import Guest, modules, xen
from amdvi_lab.guests.bare import Bare, form_of
from amdvi_lab.guests.kernel import Kernel, check_kernel
from amdvi_lab.guests.knowledge import NO_DMA_API, Knowledge, check_symbols
from amdvi_lab.guests.linux import Linux
from amdvi_lab.machine import Device, Iommu, backing, catalogue, twin, wishes
from amdvi_lab.machine.description import CPU, arguments_for
from amdvi_lab.machine.iommu import MODELS
from amdvi_lab.selection import Selection
from amdvi_lab.text.units import parse_size
from amdvi_lab.vm.options import (
    Filters,
    GdbSocket,
    Joined,
    Listed,
    Option,
    Repeated,
    Switch,
    option,
    path,
    seconds_or_zero,
)

if TYPE_CHECKING:
    from amdvi_lab.findings.policy import Policy

__all__ = ["CPU", "VmConfig", "cabled_ports"]

IOMMUS = (*MODELS, "none")
NEED_THE_MODEL = "profile", "trace", "check_dma", "check", "inject", "vfio_user_shadow", "stop_at"
MIN_MEMORY = 128 << 20
MAX_CPUS = 64
MAX_GRACE_SECONDS = 3600
# Stands in on a command line for the nameless trace that a checked Vm keeps
TRACE_NAME = Path("run.trace")


def cabled_ports() -> list[str]:
    """`devices=CABLED_PORTS`, as arguments for QEMU."""
    return arguments_for(catalogue.make(catalogue.CABLED_PORTS, backing.standalone_disk))


@dataclass(frozen=True)
class VmConfig:
    """A new field goes last, since callers may give them by position."""

    iommu: str = option("shared", Option("--iommu", "default: shared, our model", choices=IOMMUS))
    profile: str | None = option(
        None, Option("--profile", "the model's features: cezanne (default), full or a file", "NAME")
    )
    properties: Sequence[str] = option(
        (), Repeated("--set", "set a property of the IOMMU", "PROPERTY=VALUE")
    )
    kernel: Path | str | None = option(
        None, Option("--kernel", "boot debian:SUITE, or this package or image", "KERNEL", path)
    )
    debug_kernel: bool = option(
        False, Switch("--debug-kernel", "with KASAN, lockdep and fault injection")
    )
    modules: Path | None = option(
        None, Option("--modules", "that kernel's lib/modules/VERSION", "DIR", path)
    )
    append: str = option("", Joined("--append", "add to the kernel's command line", "TEXT"))
    cpus: int | None = option(None, Option("--cpus", "default: 2, or 1 with --icount", "N", int))
    memory: str = option("1G", Option("--memory", "default: 1G", "SIZE"))
    share: Path | None = option(
        None, Option("--share", "mount DIR read-write at /share", "DIR", path)
    )
    trace: Path | None = option(
        None, Option("--trace", "record commands, faults, maps and markers", "FILE", path)
    )
    trace_translations: bool = option(
        False, Switch("--trace-translations", "and every translation, with its walk")
    )
    trace_filter: Selection = option(Selection(), Filters("--trace-", "filters of the trace"))
    check: bool = option(False, Switch("--check", "report stale cache entries; exits 123"))
    check_grace: float | None = option(
        None, Option("--check-grace", "for a queued flush; default: 1", "SECONDS", seconds_or_zero)
    )
    inject: str | None = option(
        None, Option("--inject", "drop, narrow, delay or strip-pde the Nth invalidation", "HOW:N")
    )
    icount: bool = option(False, Switch("--icount", "make time count instructions, repeatably"))
    cold: bool = option(False, Switch("--cold", "boot, and neither use nor save a snapshot"))
    accel: str = option("tcg", Option("--accel", "default: tcg", choices=("tcg", "kvm")))
    gdb_port: int | None = option(
        None, Option("--gdb-port", "wait for gdb there, open to all local users", "N", int)
    )
    vfio_user: Sequence[Path] = option(
        (), Repeated("--vfio-user", "attach the vfio-user server listening there", "SOCKET", path)
    )
    vfio_user_accel: bool = option(
        False, Switch("--vfio-user-accel", "attach our vfio-user accelerator")
    )
    qemu_args: Sequence[str] = option(
        (), Repeated("--qemu-arg", "pass one argument to QEMU; write --qemu-arg=ARG", "ARG")
    )
    load: Sequence[str] = option(
        (), Repeated("--load", "load a module at boot, such as 'igb max_vfs=2'", "MODULE")
    )
    vfio_user_shadow: bool = option(
        False, Switch("--vfio-user-shadow", "give servers the mapped pages themselves")
    )
    kernel_tree: Path | None = option(
        None, Option("--kernel-tree", "build and boot that Linux tree", "DIR", path)
    )
    devices: Sequence[str] = option(
        (), Repeated("--device", "add one of `amdvi-lab devices`", "NAME[,KEY=VALUE...]")
    )
    machine: Path | None = option(
        None, Option("--machine", "add the devices of this TOML file", "FILE", path)
    )
    kconfig: Sequence[str] = option(
        (), Repeated("--kconfig", "build the kernel with this too", "OPTION=VALUE|FILE")
    )
    parts: Sequence[str] = option(
        (), Listed("--with", "apply these parts of our series to a copy of the tree", "PART,...")
    )
    root: Path | str | None = option(
        None, Option("--root", "the guest's root, such as /; never written to", "DIR", path)
    )
    no_agent: bool = option(
        False, Switch("--no-agent", "boot anything, with its serial port as our streams")
    )
    initrd: Sequence[Path] = option(
        (), Repeated("--initrd", "pass an initramfs, or a multiboot module", "FILE", path)
    )
    uefi: bool = option(False, Switch("--uefi", "with --no-agent: boot through OVMF"))
    hypervisor: Path | str | None = option(
        None, Option("--hypervisor", "boot Xen, with the kernel as dom0", "debian:xen|FILE", path)
    )
    hypervisor_append: str = option(
        "", Joined("--hypervisor-append", "add to Xen's command line", "TEXT")
    )
    reboots: bool = option(
        False, Switch("--reboots", "let the guest kexec, crash into a kernel, reset or sleep")
    )
    fail_on: Sequence[str] = option(
        (), Listed("--fail-on", "take these rules' warnings for findings", "all|RULE,...")
    )
    warn: Sequence[str] = option(
        (), Listed("--warn", "show these opt-in warnings too", "all|RULE,...")
    )
    suppressions: Path | str | None = option(
        None, Option("--suppressions", "leave out what its RULE:FUNCTION lines match", "FILE", path)
    )
    full_findings: bool = option(
        False, Switch("--full-findings", "print each finding whole, not in 25 lines")
    )
    symbols: Sequence[Path] | Path | str = option(
        (), Repeated("--symbols", "debug information: a vmlinux, module or folder", "PATH", path)
    )
    check_dma: bool = option(
        False, Switch("--check-dma", "--check, and hold each DMA to what its driver mapped")
    )
    stop_at: Sequence[str] = option(
        (), Listed("--stop-at", "with --gdb: stop there, on the guilty CPU", "finding,fault")
    )
    trace_registers: bool = option(
        False, Switch("--trace-registers", "and every access to a register")
    )
    allow_unchecked: bool = option(
        False, Switch("--allow-unchecked", "accept what could not be checked, and not exit 122")
    )
    gdb_socket: Path | None = option(
        None, GdbSocket("--gdb", "wait for gdb before the first instruction", parse=path)
    )

    def __post_init__(self) -> None:
        for name, how in OPTIONS.items():
            object.__setattr__(self, name, how.convert(getattr(self, name)))
        if self.check_dma:
            object.__setattr__(self, "check", True)

    @classmethod
    def add_options(cls, parser: ArgumentParser) -> None:
        for name, how in OPTIONS.items():
            how.add_to(parser, name, getattr(cls, name))

    @classmethod
    def from_options(cls, parsed: Namespace) -> Self:
        values: dict[str, Any] = {name: how.read(parsed, name) for name, how in OPTIONS.items()}
        config = cls(**values)
        config._need_trace(has_one=bool(config.trace))
        return config

    def options(self) -> list[str]:
        """Those of `amdvi-lab run` that give this configuration."""
        named = replace(self, trace=self.trace or TRACE_NAME) if self._shapes_trace() else self
        return [
            word
            for name, how in OPTIONS.items()
            if (value := getattr(named, name)) != getattr(VmConfig, name)
            for word in how.words(value)
        ]

    # Each file is read once, since it may be a pipe.
    @cached_property
    def _kernel_wishes(self) -> kernel_options.Wishes:
        return kernel_options.read(self.kconfig)

    @cached_property
    def _devices_of_file(self) -> list[wishes.Wish]:
        return wishes.read(Path(self.machine)) if self.machine else []

    @cached_property
    def _twin(self) -> twin.Twin:
        if not self.profile or self.profile in profile.BUILT_IN:
            return twin.Twin([f"profile={self.profile}"] if self.profile else [], [])
        loaded = profile.load(Path(self.profile))
        likeness = twin.of(loaded, Path(self.profile))
        return replace(likeness, settings=[*loaded.properties(), *likeness.settings])

    def _kernel(self) -> Kernel:
        name = self.kernel or (xen.USUAL_KERNEL if self.hypervisor and not self._builds() else None)
        return Kernel(
            name=Path(name) if name else None,
            tree=self.kernel_tree,
            parts=self.parts,
            wishes=self._kernel_wishes,
            is_debug=self.debug_kernel,
            modules=self.modules,
            needs_modules=bool(self.load or self.kconfig),
        )

    @property
    def is_debugged(self) -> bool:
        return bool(self.gdb_socket or self.gdb_port)

    def _builds(self) -> bool:
        return bool(self.kernel_tree or self.kconfig or self.debug_kernel)

    def guest(self) -> Guest:
        if self.no_agent:
            has_kernel = self.kernel or self._builds() or self.initrd
            return Bare(self._kernel() if has_kernel else None, self.initrd, self.append, self.uefi)
        linux: dict[str, Any] = {
            "kernel": self._kernel(),
            "load": self.load,
            "append": self.append,
            "initrds": self.initrd,
            "root": Path(self.root) if self.root else None,
            "has_share": bool(self.share),
            "reboots": self.reboots,
            "randomises_addresses": not (self.icount or self.is_debugged),
        }
        if not self.hypervisor:
            return Linux(**linux)
        return xen.Xen(
            **linux,
            hypervisor=Path(self.hypervisor),
            hypervisor_append=self.hypervisor_append,
            memory_mib=self.memory_mib(),
        )

    def kernel_file(self) -> Path:
        return self._kernel().image

    def module_folder(self) -> Path | None:
        return self._kernel().module_folder

    def symbols_file(self) -> Path | None:
        return self.guest().symbols_file()

    def _symbol_paths(self) -> list[Path]:
        return [
            *map(Path, [self.symbols] if isinstance(self.symbols, Path | str) else self.symbols)
        ]

    def knowledge(self, guest: Guest) -> Knowledge:
        """Nothing unless stacks are recorded, so that other runs need not wait for it."""
        if not (self.check or self.trace):
            return Knowledge()
        known = guest.knowledge(self._symbol_paths(), [self.share] if self.share else [])
        if not self.check_dma:
            return replace(known, dma_lacks=())
        if not known.has_dma_api:
            missing = [part for part in known.dma_lacks if part != NO_DMA_API]
            why = (
                f"it lacks or has renamed {', '.join(missing)}"
                if missing
                else "it must be a Linux with kallsyms or --symbols, built without link-time"
                " optimisation"
            )
            raise UsageError(f"--check-dma: that guest's DMA API cannot be found; {why}")
        return known

    def memory_mib(self) -> int:
        return parse_size(self.memory, "--memory") >> 20

    def added_devices(self, new_disk: backing.NewDisk = backing.standalone_disk) -> list[Device]:
        return catalogue.make([*self._twin.wishes, *self._devices_of_file, *self.devices], new_disk)

    def _stops(self) -> Sequence[str]:
        return [self.stop_at] if isinstance(self.stop_at, str) else self.stop_at

    def _iommu_settings(self) -> list[str]:
        values = {
            "trace-registers": "on" if self.trace_registers else None,
            "trace-translations": "on" if self.trace_translations else None,
            "check": "on" if self.check else None,
            "check-grace-ns": None if self.check_grace is None else round(self.check_grace * 1e9),
            "check-takeover": "on" if self.check and self.reboots else None,
            "check-dma": "on" if self.check_dma else None,
            "inject": self.inject,
            **{f"stop-at-{event}": "on" for event in self._stops()},
        }
        settings = [*self._twin.settings]
        settings += [f"{name}={value}" for name, value in values.items() if value is not None]
        settings += ["npcache=on"] if self.vfio_user_shadow else []
        return [*settings, *self.trace_filter.properties(), *self.properties]

    def iommus(
        self,
        trace: Path | None = None,
        verdict: Path | None = None,
        by_id: Mapping[str | None, tuple[Path | None, Path | None]] | None = None,
    ) -> tuple[Iommu, ...]:
        """With the paths by which QEMU reaches those two files, or each IOMMU's own."""
        if self.iommu == "none":
            return ()
        roots = [device for device in self.added_devices() if device.iommu_settings is not None]
        iommus = [Iommu(self.iommu, id="iommu0" if roots else None)]
        for number, root in enumerate(roots, 1):
            iommus.append(Iommu(self.iommu, root.iommu_settings or (), f"iommu{number}", root.id))

        def complete(iommu: Iommu) -> Iommu:
            files = (trace and iommu.trace_name(trace), None if iommu.root_bus else verdict)
            own_trace, own_verdict = (by_id or {}).get(iommu.id, files)
            settings = [f"trace={own_trace}"] if own_trace else []
            settings += [*self._iommu_settings(), *iommu.settings]
            # Last, so that no setting can send it elsewhere.
            settings += [f"verdict={own_verdict}"] if own_verdict else []
            return replace(iommu, settings=tuple(settings))

        return tuple(map(complete, iommus))

    def iommu_device(self, trace: Path | None) -> str:
        return " ".join(iommu.option() for iommu in self.iommus(trace))

    @cached_property
    def policy(self) -> "Policy":
        """Its file is read once, since that may be a pipe."""
        from amdvi_lab.findings.policy import Policy

        return Policy.of(self.fail_on, self.warn, self.suppressions, self.allow_unchecked)

    def validate(self) -> None:
        self._validate_iommu()
        self._validate_checks()
        self._validate_trace()
        self._validate_machine()
        self._validate_guest()
        self._validate_files()

    def _shapes_trace(self) -> bool:
        return bool(self.trace_translations or self.trace_registers or self.trace_filter)

    def _need_trace(self, *, has_one: bool) -> None:
        if self._shapes_trace() and not has_one:
            raise UsageError("the options that start with --trace- need --trace")

    def _validate_iommu(self) -> None:
        for name, how in OPTIONS.items():
            if how.choices and getattr(self, name) not in how.choices:
                raise UsageError(f"{how.flag} must be one of {', '.join(how.choices)}")
        for name in NEED_THE_MODEL:
            if getattr(self, name) and self.iommu != "shared":
                raise UsageError(f"{OPTIONS[name].flag} needs --iommu shared")
        if self.properties and self.iommu == "none":
            raise UsageError("--set needs an IOMMU")
        for setting in self.properties:
            if not re.match(r"[\w-]+=", setting):
                raise UsageError(f"--set takes PROPERTY=VALUE, not '{setting}'")
        roots = [device for device in self.added_devices() if device.iommu_settings is not None]
        if roots and self.iommu != "shared":
            raise UsageError(f"{roots[0].asked_as}: a further IOMMU needs --iommu shared")
        if roots and self.check_dma:
            raise UsageError("--check-dma needs a machine with one IOMMU")
        if roots and self.trace and self.trace.exists() and not self.trace.is_file():
            raise UsageError(f"each IOMMU has a trace of its own, so {self.trace} must be a file")

    def _validate_checks(self) -> None:
        if self.check_grace is not None and not self.check:
            raise UsageError("--check-grace needs --check")
        if not 0 <= (self.check_grace or 0) <= MAX_GRACE_SECONDS:
            raise UsageError(f"--check-grace must be from 0 to {MAX_GRACE_SECONDS} seconds")
        if given := self._given("fail_on", "warn", "suppressions", "full_findings"):
            if not self.check:
                raise UsageError(f"{given[0]} needs --check")
            self.policy.refuse_idle_rules(has_sanitizer=self.check_dma)
        if self.check_dma and (self.accel == "kvm" or self.hypervisor):
            raise UsageError("--check-dma needs --accel tcg, and does not go with --hypervisor")
        if unknown := set(self._stops()) - {"finding", "fault"}:
            raise UsageError(f"--stop-at takes finding or fault, not '{min(unknown)}'")
        if self.stop_at and not self.is_debugged:
            raise UsageError("--stop-at needs --gdb")
        if "finding" in self._stops() and not self.check:
            raise UsageError("--stop-at finding needs --check")

    def _validate_trace(self) -> None:
        self._need_trace(has_one=bool(self.trace or self.check))
        if not (trace := self.trace):
            return
        if trace.is_dir() or not os.access(trace if trace.exists() else trace.parent, os.W_OK):
            raise UsageError(f"--trace: cannot write {trace}")
        if self.check and trace.exists() and not trace.is_file():
            raise UsageError(f"a checked run's trace is read back, so {trace} must be a file")

    def _validate_machine(self) -> None:
        if self.cpus is not None and not 1 <= self.cpus <= MAX_CPUS:
            raise UsageError(f"--cpus must be from 1 to {MAX_CPUS}")
        if self.gdb_port and (self.gdb_socket or self.gdb_port not in backing.PORTS):
            raise UsageError("--gdb-port takes a port from 1 to 65535, and does not go with --gdb")
        if self.memory_mib() < MIN_MEMORY >> 20:
            raise UsageError(f"--memory must be at least {MIN_MEMORY >> 20}M")
        self.added_devices()
        for socket in self.vfio_user:
            if not socket.is_socket():
                raise UsageError(f"--vfio-user: {socket} is not a socket")
        if self.vfio_user_shadow and not (self.vfio_user or self.vfio_user_accel):
            raise UsageError("--vfio-user-shadow needs --vfio-user or --vfio-user-accel")
        if self.accel == "kvm" and self.icount:
            raise UsageError("--icount needs --accel tcg")
        if self.accel == "kvm" and (reason := host.why_no_kvm()):
            raise LabError(f"cannot use KVM: {reason}")

    def _given(self, *names: str) -> list[str]:
        return [OPTIONS[name].flag for name in names if getattr(self, name)]

    def _validate_files(self) -> None:
        for name in ("share", "modules", "root"):
            if (folder := getattr(self, name)) and not Path(folder).is_dir():
                raise UsageError(f"{OPTIONS[name].flag}: {folder} is not a folder")
        if self.root and not os.access(self.root, os.R_OK | os.X_OK):
            raise UsageError(f"--root: cannot read {self.root}")
        for symbols in self._symbol_paths():
            check_symbols(symbols)
        for file in self.initrd:
            if not file.is_file():
                raise UsageError(f"--initrd: {file} is not a file")
            if file.stat().st_size > self.memory_mib() << 20:
                raise UsageError(f"--initrd: {file} is larger than the guest's --memory")
        if self.hypervisor and Path(self.hypervisor) != xen.DEBIANS:
            xen.read_hypervisor(Path(self.hypervisor))
        if self.kernel and self.no_agent and not prebuilt.suite_in(Path(self.kernel)):
            form_of(Path(self.kernel))
        elif self.kernel:
            check_kernel(Path(self.kernel))

    def _validate_guest(self) -> None:
        if len(given := self._given("kernel_tree", "kernel", "debug_kernel")) > 1:
            raise UsageError(f"{' and '.join(given)} each choose the kernel")
        if self.kconfig and self.kernel:
            raise UsageError("--kconfig needs a kernel that is built here: ours, or --kernel-tree")
        needs = {"parts": "kernel_tree", "uefi": "no_agent", "hypervisor_append": "hypervisor"}
        for name, needed in needs.items():
            if getattr(self, name) and not getattr(self, needed):
                raise UsageError(f"{OPTIONS[name].flag} needs {OPTIONS[needed].flag}")
        if self.no_agent and (given := self._given("root", "load", "modules", "hypervisor")):
            raise UsageError(f"{given[0]} needs the agent, so it does not go with --no-agent")
        if self.hypervisor and self.memory_mib() < 2 * xen.OWN_MIB:
            raise UsageError(f"--hypervisor needs --memory of at least {2 * xen.OWN_MIB}M")
        series.choose(self.parts)
        self._kernel()  # Reads any file of options.
        for request in self.load:
            modules.parse(request)


OPTIONS: dict[str, Option] = {field.name: field.metadata["option"] for field in fields(VmConfig)}
