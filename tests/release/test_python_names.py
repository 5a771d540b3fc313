# SPDX-License-Identifier: GPL-2.0-or-later
"""The Python names that the manual and the examples show at commit 53d625b still work.

Every other name in amdvi_lab is internal, and may change.
"""

import ast
import inspect
import pkgutil
from dataclasses import fields
from pathlib import Path

import pytest

from amdvi_lab.trace import Trace
from amdvi_lab.vm import Vm, VmConfig

# Below amdvi_lab. One with parentheses must take the arguments that the manual gives it.
NAMES = [
    "errors.LostVm",
    "guests.guest.Guest.boot_arguments(self, channel)",
    "guests.guest.Guest.cause_of_death(self, console)",
    "guests.guest.Guest.connect(self, channel, emulator)",
    "guests.guest.Guest.crash_report_start(self, console)",
    "guests.guest.Guest.devices(self, channel)",
    "guests.guest.Guest.prepare(self, target, machine)",
    "guests.guest.Guest.symbols_file(self)",
    "guests.guest.Guest.take_warnings(self, target)",
    "machine.Device(driver)",
    "machine.catalogue.KINDS",
    "machine.catalogue.Kind(summary, make)",
    "pytest_plugin",
    "strategies.PRESETS",
    "target.Completed.text",
    "target.Target.device",
    "trace.Action.UNMAP",
    "trace.Command.covers(self, address, size)",
    "trace.Opcode.INVALIDATE_IOMMU_PAGES",
    "trace.Selection(devices=_, domains=_, ranges=_, kinds=_)",
    "trace.Trace(path)",
    "trace.Trace.between(self, marker, marker)",
    "trace.Trace.commands(self)",
    "trace.Trace.faults(self)",
    "trace.Trace.findings(self)",
    "trace.Trace.invalidations(self)",
    "trace.Trace.invalidations(self, opcode)",
    "trace.Trace.mappings(self)",
    "trace.Trace.mappings(self, action)",
    "trace.Trace.select(self, selection)",
    "trace.Trace.verdict(self)",
    "trace.Trace.warnings(self)",
    "trace.findings.by_cause(findings)",
    "vm.Vm(config)",
    "vm.Vm(config, guest=_)",
    "vm.Vm.boots",
    "vm.Vm.counters(self)",
    "vm.Vm.counters(self, iommu)",
    "vm.Vm.get(self, remote)",
    "vm.Vm.inject(self, fault)",
    "vm.Vm.inject(self, fault, iommu)",
    "vm.Vm.mark(self, text)",
    "vm.Vm.plug(self, device)",
    "vm.Vm.put(self, local, remote)",
    "vm.Vm.qmp(self, name, argument=_)",
    "vm.Vm.recording(self)",
    "vm.Vm.recording(self, iommu)",
    "vm.Vm.run(self, program, argument, check=_)",
    "vm.Vm.save_and_restore(self)",
    "vm.Vm.shell(self, script)",
    "vm.Vm.take_findings(self)",
    "vm.Vm.take_warnings(self)",
    "vm.Vm.trace(self)",
    "vm.Vm.trace(self, iommu)",
    "vm.Vm.unplug(self, device_id)",
]
# The manual says that each option of `run` is also a field of VmConfig.
FIELDS = """
    accel append check check_dma check_grace cold cpus debug_kernel devices fail_on
    full_findings gdb_port hypervisor hypervisor_append icount initrd inject iommu kconfig
    kernel kernel_tree load machine memory modules no_agent parts profile properties qemu_args
    reboots root share stop_at suppressions symbols trace trace_filter trace_registers
    trace_translations uefi vfio_user vfio_user_accel vfio_user_shadow warn
"""


@pytest.mark.parametrize("shown", NAMES)
def test_name_takes_the_arguments_that_are_shown(shown):
    named = pkgutil.resolve_name(f"amdvi_lab.{shown.partition('(')[0]}")
    call = ast.parse(shown, mode="eval").body
    if isinstance(call, ast.Call):
        inspect.signature(named).bind(*call.args, **{k.arg: k.value for k in call.keywords})


def test_fields_of_the_configuration_keep_their_names():
    assert set(FIELDS.split()) - {field.name for field in fields(VmConfig)} == set()


def test_attributes_that_the_examples_read():
    trace = Trace(Path(__file__).parents[1] / "harness/samples/v1.trace")
    assert Vm(VmConfig()).findings == []
    assert {"mapping", "command", "finding"} <= {record.kind for record in trace}
    assert any(mapping.address and mapping.size for mapping in trace.mappings())
    assert "revoked" in [finding.verdict for finding in trace.findings()]
