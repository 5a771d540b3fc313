# SPDX-License-Identifier: GPL-2.0-or-later
"""Our kernel as a Debian package, and the guest's tools as a tarball, for a real machine."""

import shutil
import tarfile
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import image, kconfig, kernel
from amdvi_lab.build.job import Job
from amdvi_lab.errors import UsageError
from amdvi_lab.paths import files_below, locked

CONTROL = """\
Package: linux-image-{release}
Version: {version}
Architecture: amd64
Maintainer: amdvi-lab <root@localhost>
Section: kernel
Priority: optional
Recommends: kmod, initramfs-tools | linux-initramfs-tool
Description: Linux {release}, with morsels
 It is unsigned, and is installed beside the machine's other kernels.
"""

# The machine's own hooks make the initramfs and tell the boot loader, as for any Debian kernel.
# Those of both folders run in one order, and one in /etc hides its namesake. Debian 12's run-parts
# takes only one folder, so it just lists them.
SCRIPT = """\
#!/bin/sh
set -e
export DEB_MAINT_PARAMS="$*" INITRD=Yes
{prelude}
etc="$DPKG_ROOT/etc/kernel/{name}.d"
usr="$DPKG_ROOT/usr/share/kernel/{name}.d"
names=$(for folder in "$etc" "$usr"; do
	if [ -d "$folder" ]; then run-parts --list "$folder"; fi
done | sed 's,.*/,,' | LC_ALL=C sort -u)
for name in $names; do
	hook="$etc/$name"
	[ -e "$hook" ] || hook="$usr/$name"
	if [ -x "$hook" ]; then "$hook" {release} /boot/vmlinuz-{release}; fi
done
"""
PRELUDES = {
    "preinst": "",
    "postinst": 'if command -v depmod >/dev/null; then depmod -b "$DPKG_ROOT/" {release}; fi\n',
    # What depmod wrote is in no package. The three files that are spared are in this one.
    "prerm": """\
modules="$DPKG_ROOT/usr/lib/modules/{release}"
if [ "$1" = remove ] && [ -d "$modules" ]; then
	find "$modules" -maxdepth 1 -name 'modules.*' ! -name modules.order \\
		! -name modules.builtin ! -name modules.builtin.modinfo -delete
fi
""",
    "postrm": "",
}


def variant_for(config: str) -> kernel.Variant:
    """`config` is "ryzen", "lab", or the path of the machine's own."""
    if config == "lab":
        return kernel.BASE_VARIANT

    tree = kernel.tree_with(["morsels"], variant="deb")
    variant = kernel.Variant("deb-kernel", tree, ("machine",))
    if config == "ryzen":
        return replace(variant, configs=("ryzen", "machine"), start="x86_64_defconfig")
    path = Path(config).expanduser()
    is_small_file = path.is_file() and path.stat().st_size <= kconfig.MAX_FILE_BYTES
    if not is_small_file or b"CONFIG_X86_64=y" not in path.read_bytes():
        raise UsageError(
            f"--config: '{config}' is neither ryzen, lab nor an x86-64 kernel's config"
        )
    return replace(variant, start=path.resolve())


def _lay_out(job: Job, make: list[str], build: Path, root: Path) -> str:
    """Returns the kernel's release."""
    release = (build / "include/config/kernel.release").read_text().strip()
    (root / "boot").mkdir(parents=True)
    files = {"vmlinuz": "arch/x86/boot/bzImage", "config": ".config", "System.map": "System.map"}
    for name, built in files.items():
        shutil.copyfile(build / built, root / f"boot/{name}-{release}")

    # Below /usr, since Debian's /lib is a link that no package may install through.
    install = f"INSTALL_MOD_PATH={root}/usr", "INSTALL_MOD_STRIP=1", "DEPMOD=true"
    job.run(
        "installing modules", *make, *install, "modules_install", cwd=build, env=kernel.ENVIRONMENT
    )
    # This link points into our cache, which the other machine does not have.
    (root / f"usr/lib/modules/{release}/build").unlink(missing_ok=True)
    return release


def version_at(release: str, seconds: float) -> str:
    """The package's version. It ends in the build's time, so that a later build is an upgrade."""
    return f"{release.partition('-')[0]}.{time.strftime('%Y%m%d%H%M%S', time.gmtime(seconds))}"


def _describe(root: Path, release: str, version: str) -> None:
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN/control").write_text(CONTROL.format(release=release, version=version))
    for name, prelude in PRELUDES.items():
        script = SCRIPT.format(name=name, release=release, prelude=prelude.format(release=release))
        (root / "DEBIAN" / name).write_text(script)
    # dpkg-deb checks these modes, and the user's umask may have given others.
    for path in (root, *root.rglob("*")):
        path.chmod(0o755 if path.is_dir() or path.name in PRELUDES else 0o644)


def pack(job: Job, root: Path, release: str) -> Path:
    """Makes a package of the files below `root`, and puts it beside that folder."""
    version = version_at(release, time.time())
    _describe(root, release, version)
    package = root.with_name(f"linux-image-{release}_{version}_amd64.deb")
    job.run("packing", "dpkg-deb", "--root-owner-group", "--build", root, package, cwd=root)
    return package


def build_deb(config: str, folder: Path) -> Path:
    variant = variant_for(config)
    host.ensure("build")
    host.ensure("deb")
    with locked(variant.name) as lock, tempfile.TemporaryDirectory() as scratch:
        job, root = Job("deb", lock), Path(scratch, "root")
        release = _lay_out(job, variant.compile(job), variant.build_folder(), root)
        return Path(shutil.copy(pack(job, root, release), folder))


def write_tools(path: Path) -> Path:
    """Writes a tarball of the guest's tools. They are static, and so run on any x86-64 Linux."""
    with tarfile.open(path, "w:gz", compresslevel=1) as bundle:
        for tool in files_below(image.RECIPE.ensure() / "bin"):
            if tool.name != "init":
                bundle.add(tool, f"amdvi-lab-tools/{tool.name}")
    return path
