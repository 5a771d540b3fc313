# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest under QEMU. Callers use `VmConfig` and `Vm`.

From a configuration to a process:

    config.py, options.py   VmConfig, which is only data
    run_options.py          the same as options of `amdvi-lab run`
    inputs.py               the files that it names, each read once
    validation.py           what is refused
    software.py             the Guest
    hardware.py             the Machine: devices, IOMMUs and their properties
    wiring.py               the host's files and sockets that QEMU gets
    command_line.py         QEMU's command line, from all of those
    instance.py             opens the files, and starts QEMU
    lifecycle.py            boots or restores the guest, runs commands, and collects the result
    vm.py                   adds what tests use: hot-plugging, counters, traces and findings

QEMU dies with the thread that started it, and its temporary files have no names, so nothing is left
however a run ends. Every wait for the guest calls `Vm.watch`, which raises once the VM is lost or
out of time. A run that is neither traced nor checked never imports numpy.
"""

from amdvi_lab.vm.config import VmConfig
from amdvi_lab.vm.vm import Vm

__all__ = ["Vm", "VmConfig"]
