# SPDX-License-Identifier: GPL-2.0-or-later
"""The Python API within a running event loop, as in Jupyter or an asynchronous test."""

import asyncio
import threading

from amdvi_lab.vm import Vm, VmConfig


def test_checked_guest_runs_and_leaves_no_thread():
    async def use_a_guest():
        with Vm(VmConfig(check=True)) as vm:
            assert vm.qmp("query-status")["running"]
        return vm.result

    threads = set(threading.enumerate())
    assert asyncio.run(use_a_guest()).is_clean
    assert set(threading.enumerate()) <= threads
