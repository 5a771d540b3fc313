# SPDX-License-Identifier: GPL-2.0-or-later
"""QMP with a time limit on every step. `qemu.qmp.legacy` would wait for ever to connect.

The client's event loop has a thread of its own. The caller's thread may be running another event
loop, as in Jupyter, and a KeyboardInterrupt must not be raised inside one of the client's tasks.
"""

import asyncio
import socket
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any, TypeVar

from qemu.qmp import QMPClient

from amdvi_lab.vm.signal_mask import signals_blocked

T = TypeVar("T")


class Monitor:
    """A connection to the QEMU at the other end of `peer`. The first command waits for it."""

    def __init__(self, peer: socket.socket, seconds: float) -> None:
        self._seconds = seconds
        self._client = QMPClient()
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="qmp", daemon=True)
        with signals_blocked():
            self._thread.start()
        self._connected = self._submit(self._client.connect(peer))

    def _submit(self, step: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(step, self._loop)

    async def _execute(self, command: str, arguments: dict[str, Any]) -> object:
        async with asyncio.timeout(self._seconds):
            await asyncio.shield(asyncio.wrap_future(self._connected))
            return await self._client.execute(command, arguments)

    def send(self, command: str, arguments: dict[str, Any]) -> Future[object]:
        """Send a command without waiting for its answer."""
        if self._loop.is_closed():
            raise EOFError("the monitor is closed")
        return self._submit(self._execute(command, arguments))

    def take_events(self) -> list[dict[str, Any]]:
        async def take() -> list[dict[str, Any]]:
            return [dict(event) for event in self._client.events.clear()]

        return self._submit(take()).result()

    async def _disconnect(self) -> None:
        self._connected.cancel()
        # disconnect() raises the error that ended the connection, which the caller has seen.
        with suppress(Exception):
            await asyncio.wait_for(self._client.disconnect(), self._seconds)
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._submit(self._disconnect()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
