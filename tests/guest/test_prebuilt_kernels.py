# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's kernels, by suite and as packages, with their modules."""

import shlex
import subprocess
from pathlib import Path

import pytest

from amdvi_lab import build
from amdvi_lab.build import prebuilt
from amdvi_lab.paths import cache_root
from amdvi_lab.vm import Vm, VmConfig
from lab import error_line, lab

NEWEST = "debian:trixie-backports"
READ = "dd if=/dev/nvme0n1 bs=4K count=1 iflag=direct 2>&- | wc -c"


def test_newest_needs_no_linux_of_ours_and_has_all_it_should(tmp_path):
    """The cache has what the run must build or fetch anyway, and nothing of Linux's sources."""
    options = ["--kernel", NEWEST, "--check", "--device=e1000e", "--append=e1000e.copybreak=99"]
    options += ["--load", "dummy numdummies=3"]
    assert lab("run", "--dry-run", *options, timeout=1800).returncode == 0
    kept = [
        "venv",
        f"downloads/qemu-{build.qemu.UPSTREAM.series}",
        "downloads/debian-trixie-backports",
    ]
    for name in (*kept, "results/qemu", "results/image", "results/module-index"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(cache_root() / name)

    script = f"""
    dmesg | grep -o 'Interrupt remapping enabled'; {READ}; ls /sys/class/net | xargs
    cat /sys/module/e1000e/parameters/copybreak
    cd /sys/bus/pci/devices/0000:00:04.0; echo vfio-pci >driver_override
    echo 0000:00:04.0 >/sys/bus/pci/drivers_probe; ls /dev/vfio | grep -c '[0-9]'
    """
    environment = {"AMDVI_LAB_CACHE": str(tmp_path)}
    result = lab("run", *options, "--", "sh", "-ec", script, env=environment, timeout=600)
    assert result.stdout.decode().splitlines() == [
        *("Interrupt remapping enabled", "4096", "dummy0 dummy1 dummy2 eth0 lo", "99", "1")
    ]
    assert result.stderr.decode().startswith("amdvi-lab: checker: no findings")
    assert not [*tmp_path.glob("*/linux*"), *tmp_path.glob("results/kernel")]


@pytest.mark.long
@pytest.mark.parametrize("suite", ["bookworm", "trixie", "sid"])
def test_other_suites(suite):
    result = lab("run", f"--kernel=debian:{suite}", "--check", "sh", "-c", READ, timeout=1800)
    assert (result.returncode, result.stdout) == (0, b"4096\n"), result.stderr.decode()
    assert b"does without" not in result.stderr


def test_dry_run_names_an_image_with_the_modules():
    words = shlex.split(lab("run", "--dry-run", "--load=igb").stdout.decode())
    assert b"modules/igb.ko\0" in Path(words[words.index("-initrd") + 1]).read_bytes()


def make_deb(folder, name, files):
    root = folder / name
    control = f"Package: {name}\nVersion: 1\nArchitecture: amd64\nMaintainer: x\nDescription: x\n"
    for path, content in {"DEBIAN/control": control.encode(), **files}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    deb = folder / f"{name}_1_amd64.deb"
    subprocess.run(["dpkg-deb", "-Znone", "--build", root, deb], check=True, capture_output=True)
    return deb


def test_split_package_is_found_from_any_of_its_parts(tmp_path):
    ours, home = build.artifact("bzimage"), "usr/lib/modules/9.9-x"
    meta = make_deb(tmp_path, "linux-image-9.9-x", {})
    assert "holds no kernel" in error_line(lab("run", "--kernel", meta, "true"), 2)

    make_deb(tmp_path, "linux-binary-9.9-x", {f"{home}/vmlinuz": ours.read_bytes()})
    modules = {f"{home}/kernel/{ko.name}": ko.read_bytes() for ko in ours.parent.glob("*.ko")}
    parts = [meta, make_deb(tmp_path, "linux-modules-9.9-x", modules)]
    make_deb(tmp_path, "linux-binary-1.0-other", {"boot/vmlinuz-1.0-other": b""})
    assert {prebuilt.kernel_in(part).read_bytes() for part in parts} == {ours.read_bytes()}

    # No --load: its driver comes by the card's alias.
    result = lab("run", "--kernel", meta, "--device=igb", "ls", "/sys/class/net")
    assert (result.stdout, result.returncode) == (b"eth0\nlo\n", 0), result.stderr.decode()
    assert b"warning" not in result.stderr


@pytest.mark.parametrize(
    ("append", "remark"),
    [
        ("intremap=off", "the guest's driver does without interrupt remapping"),
        ("amd_iommu=off", "the guest has not switched the IOMMU on"),
        ("quiet", ""),
    ],
)
def test_feature_that_the_driver_gives_up_is_named(append, remark):
    said = lab("run", f"--append={append}", "true").stderr.decode()
    assert (remark in said, bool(said)) == (True, bool(remark))


@pytest.mark.kernel_warning("module parameter is deprecated")
def test_module_with_a_parameter(boot):
    load = ["igb max_vfs=2", "e1000 copybreak=99"]
    vm = boot(load=load, devices=["pcie-root-port,id=first", "igb,bus=first,id=card"])
    assert vm.shell(f"cat /sys/bus/pci/devices/{vm.address_of('card')}/sriov_numvfs") == "2\n"
    assert vm.shell("cat /sys/module/e1000/parameters/copybreak") == "99\n"


def test_users_initramfs_goes_on_top_of_ours(tmp_path):
    archive = build.cpio.Archive()
    archive.file("mine", b"odd")
    (tmp_path / "initrd").write_bytes(archive.finish())
    assert Vm(VmConfig(initrd=[tmp_path / "initrd"])).guest.own_files() == [tmp_path / "initrd"]
    assert lab("run", "--initrd", tmp_path / "initrd", "cat", "/mine").stdout == b"odd"
