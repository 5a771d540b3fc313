# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds, boots, tests and traces guests on an emulated AMD IOMMU.

    text/       messages, units and tables
    profile/    a real machine's IOMMU features
    build/      QEMU, Linux and the guest's tools, in the cache
    machine/    IOMMUs, buses and devices as data
    guests/     what boots, and what is known of its code
    trace/      reading trace files
    findings/   from a trace's findings to the result of a run
    decode/     `amdvi-lab decode`
    report/     a trace as an HTML page
    vm/         a running QEMU
    hardware/   real machines
    bench/      benchmarks
    cli/        a module for each command

A package imports only those above it; tests/harness/test_layers.py has the exact order and its two
exceptions. Only the names that the manual shows are public. A failure that the user can act on is
a LabError, which carries its exit status.
"""

__version__ = "0.2.0"
