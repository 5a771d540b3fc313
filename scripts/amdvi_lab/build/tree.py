# SPDX-License-Identifier: GPL-2.0-or-later
"""An upstream tree with our patches applied and our files laid over it.

There is one for each upstream version, shared by all checkouts and changed under a lock. Only
files whose content differs are written, so that the build beside it stays incremental.
"""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.build.sources import Upstream
from amdvi_lab.errors import LabError
from amdvi_lab.paths import CHECKOUT, cache_root, locked, new_directory, write_if_changed
from amdvi_lab.text.messages import indented_tail, say

PATCHED_FILE = re.compile(r"(?m)^\+\+\+ b/(\S+)")


def unpack(tarball: Path, destination: Path, *members: str) -> None:
    options = ["--strip-components=1", "--no-same-owner", "--wildcards"]
    result = subprocess.run(
        ["tar", "-xf", tarball, "-C", destination, *options, *members],
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise LabError(f"cannot unpack {tarball}", indented_tail(result.stderr, 5))


def apply_patch(patch: Path, root: Path) -> None:
    options = ["-p1", "--batch", "--forward", "--fuzz=1", "--no-backup-if-mismatch"]
    result = subprocess.run(["patch", *options, "-i", patch], cwd=root, capture_output=True)
    if result.returncode:
        output = (result.stdout + result.stderr).decode(errors="replace")
        raise LabError(f"{patch} does not apply", indented_tail(output, 10))


def mirror(files: dict[str, bytes], root: Path, manifest: Path) -> None:
    """Make `files` exist below `root`, and remove those that only an earlier call put there."""
    earlier = set(json.loads(manifest.read_text())) if manifest.exists() else set()
    # Before the files, so that one is never there without being listed.
    write_if_changed(manifest, json.dumps(sorted(earlier | set(files))).encode())
    for name in earlier - set(files):
        (root / name).unlink(missing_ok=True)
    for name, content in files.items():
        write_if_changed(root / name, content)


def mirror_checkout(files: list[Path], home: Path) -> Path:
    """Copy files of the checkout to below `home`, where a build can serve every checkout."""
    if not (home / "source.json").is_file() and any(home.glob("[!.]*")):
        raise LabError(f"{home} is not amdvi-lab's: move it, or choose another AMDVI_LAB_CACHE")
    contents = {str(path.relative_to(CHECKOUT)): path.read_bytes() for path in files}
    mirror(contents, home / "source", home / "source.json")
    return home / "source"


@dataclass(frozen=True)
class Tree:
    upstream: Upstream
    patch_directory: Path
    overlay: Callable[[], dict[str, Path]]  # by path in the tree
    variant: str = ""  # Each variant has its own copy of the source, so two can build at once.
    is_patched: bool = True
    # Further series on top, each with what the subjects of its patches start with
    later_series: tuple[tuple[str, Path], ...] = ()
    # The folders in `patch_directory` that hold its patches, in order, if it is split
    parts: tuple[str, ...] = ()

    def patch_folders(self) -> list[Path]:
        own = [self.patch_directory / part for part in self.parts] or [self.patch_directory]
        return [*own, *(folder for _, folder in self.later_series)] if self.is_patched else []

    def patches(self) -> list[Path]:
        return [
            patch for folder in self.patch_folders() for patch in sorted(folder.glob("*.patch"))
        ]

    def inputs(self) -> list[Path]:
        return [*self.patches(), *self.overlay().values()]

    def home(self) -> Path:
        source = self.upstream.fetch()
        parts = self.upstream.name, source.version, source.sha256[:8], self.variant
        return cache_root() / "trees" / "-".join(filter(None, parts))

    def unpacked(self) -> Path:
        """The source directory, in whatever state the last build left it."""
        root = self.home() / "source"
        with locked(f"{self.upstream.name}-tree"):
            if not root.is_dir():
                say(f"{self.upstream.name}: unpacking")
                with new_directory(root) as partial:
                    unpack(self.upstream.fetch().tarball, partial)
        return root

    def prepare(self) -> Path:
        """The source directory, made to match this checkout."""
        root = self.unpacked()
        ours = {name: path.read_bytes() for name, path in self.overlay().items()}
        mirror(ours, root, self.home() / "overlay.json")
        for name, content in self.patched_files().items():
            write_if_changed(root / name, content)
        return root

    def patched_files(self) -> dict[str, bytes]:
        """Every file that a patch has ever touched here, with only this tree's patches applied."""
        root, originals = self.unpacked(), self.home() / "originals"
        originals.mkdir(exist_ok=True)
        for patch in self.patches():
            for name in PATCHED_FILE.findall(patch.read_text()):
                if not (root / name).is_file():
                    raise LabError(f"{patch} touches {name}, which upstream does not have")
                if not (originals / name).exists():
                    write_if_changed(originals / name, (root / name).read_bytes())

        with tempfile.TemporaryDirectory() as directory:
            scratch = Path(shutil.copytree(originals, Path(directory) / "tree"))
            for patch in self.patches():
                apply_patch(patch, scratch)
            files = (path for path in scratch.rglob("*") if path.is_file())
            return {str(path.relative_to(scratch)): path.read_bytes() for path in files}
