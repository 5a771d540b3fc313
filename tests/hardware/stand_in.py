# SPDX-License-Identifier: GPL-2.0-or-later
"""A second VM in the part of a real machine: it has an SSH server, and no dma-probe.

It has no network card. Its server listens on its own loopback address, and the agent's channel
carries one connection at a time to there from a port on this host's.
"""

import io
import re
import select
import shutil
import socket
import subprocess
import tarfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from amdvi_lab.guests import Streams
from amdvi_lab.vm import Vm, VmConfig
from amdvi_lab.vm.drive import DRIVE
from lab import lab

SET_UP = """
tar -xf - -C /
chmod 700 /root /root/.ssh; chown 0:0 / /root; chown -R 0:0 /root
echo 1 >/sys/bus/pci/devices/0000:00:05.0/remove
ip link set lo up
dropbear -R -s -p 127.0.0.1:22
"""
IS_AS_IT_WAS = f"""
for second in $(seq 60); do [ -e /dev/nvme0n1 ] || sleep 1; done
dd if=/dev/nvme0n1 of=/dev/null count=1 iflag=direct
grep -x '(null)' /sys/bus/pci/devices/{DRIVE}/driver_override
[ -z "$(ls -d /tmp/amdvi-lab.* /dev/morsel-test)" ]
"""


def assert_all_agree(validation):
    """The last line of the report counts the experiments by their verdict."""
    assert validation.returncode == 0
    assert re.fullmatch(rb"agrees: \d\d+", validation.stdout.splitlines()[-1])


def new_key(folder):
    key = folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    return key


def ssh_with(key):
    """A command that neither reads nor writes the user's own settings."""
    options = "-oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oLogLevel=ERROR"
    return f"ssh -F none -i {key} -oBatchMode=yes {options}"


def _files(public_key):
    server = shutil.which("dropbear") or "/usr/sbin/dropbear"
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", server], text=True))
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        archive.add(server, "usr/bin/dropbear")
        archive.add(public_key, "root/.ssh/authorized_keys")
        archive.add(public_key, "etc/dropbear/unused")
        for library in libraries:
            archive.add(library, library.lstrip("/"))
    return content.getvalue()


class StandIn:
    def __init__(self, vm, key):
        self.vm = vm
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._connection = None
        self.url = f"ssh://root@127.0.0.1:{self._listener.getsockname()[1]}"
        self.environment = {"AMDVI_LAB_SSH": ssh_with(key)}

    def _receive(self, size):
        try:
            return self._connection.recv(size)
        except OSError:
            return b""

    def _send(self, data):
        with suppress(OSError):
            self._connection.sendall(data)

    def _relay(self, stop):
        while not stop.is_set():
            if select.select([self._listener], [], [], 0.05)[0]:
                with self._listener.accept()[0] as self._connection:
                    streams = Streams(self._receive, self._send, print, self._connection.fileno())
                    self.vm.stream(["nc", "127.0.0.1", "22"], streams)

    @contextmanager
    def reachable(self):
        """Within the block, the VM is not ours to give commands to."""
        stop = threading.Event()
        relay = threading.Thread(target=self._relay, args=(stop,))
        relay.start()
        try:
            yield
        finally:
            stop.set()
            self.drop_connection()
            relay.join()

    def lend_to(self, *command):
        """Runs a command of amdvi-lab's on this machine's drive, and checks that it is back."""
        with self.reachable():
            loan = "--target", self.url, "--device", DRIVE.removeprefix("0000:")
            result = lab(*command, *loan, env=self.environment, timeout=1200)
        print(result.stdout.decode(), result.stderr.decode())
        self.vm.shell(IS_AS_IT_WAS)
        return result

    def drop_connection(self):
        with suppress(OSError, AttributeError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.close()


@contextmanager
def stand_in(folder: Path, **options):
    """`options` are VmConfig's. With a package as `kernel`, the guest has that one's modules."""
    key = new_key(folder)
    with Vm(VmConfig(**options)) as vm:
        vm.run("sh", "-ec", SET_UP, stdin=_files(key.with_suffix(".pub")))
        machine = StandIn(vm, key)
        try:
            yield machine
        finally:
            machine.close()
