# SPDX-License-Identifier: GPL-2.0-or-later
"""A copy of a user's Linux tree, with parts of our series. The tree itself is only read."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from amdvi_lab.build.tree import PATCHED_FILE, Tree, apply_patch
from amdvi_lab.errors import LabError
from amdvi_lab.paths import name_in_checkout, write_if_changed

FAILED_HUNK = re.compile(r"Hunk #(\d+) (?:FAILED|ignored) at (\d+)")


def _is_source(path: str, names: set[str]) -> bool:
    """False for Kbuild's outputs, nearly all of which have a .NAME.cmd file beside them."""
    name = path.rpartition("/")[2]
    is_output = f".{name}.cmd" in names or re.search(r"(include/generated|^include/config)$", path)
    return not (name.startswith(".") or is_output)


def _sources(root: Path, folder: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    entries = [*os.scandir(root / folder)]
    names = {entry.name for entry in entries}
    for entry in entries:
        if not _is_source(path := folder + entry.name, names):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _sources(root, f"{path}/")
        else:
            yield path, entry


def _patch_error(patch: Path, source: Path, said: str) -> LabError:
    where = "it"
    if hunk := FAILED_HUNK.search(said):
        file = re.findall(r"patching file (\S+)", said[: hunk.start()])[-1:] or ["a file"]
        where = f"hunk {hunk[1]}, for {file[0]}:{hunk[2]},"
    advice = "; the tree seems to have it already" if "previously applied" in said else ""
    return LabError(f"{name_in_checkout(patch)}: {where} does not fit {source}{advice}")


def _ours(source: Path, series: Tree) -> dict[str, bytes]:
    """The files that the series changes or adds."""
    with tempfile.TemporaryDirectory() as directory:
        scratch, touched = Path(directory), set[str]()
        for patch in series.patches():
            for name in set(PATCHED_FILE.findall(patch.read_text())) - touched:
                if not (source / name).is_file():
                    raise LabError(
                        f"{name_in_checkout(patch)} changes {name}, which {source} lacks"
                    )
                write_if_changed(scratch / name, (source / name).read_bytes())
                touched.add(name)
            try:
                apply_patch(patch, scratch)
            except LabError as error:
                raise _patch_error(patch, source, error.detail) from None
        files = {name: scratch / name for name in touched} | series.overlay()
        return {name: path.read_bytes() for name, path in files.items()}


def update(source: Path, series: Tree, copy: Path) -> None:
    """It writes only what has changed since the last call, so that builds are incremental."""
    ours = _ours(source, series)
    manifest = copy.with_suffix(".json")
    known = json.loads(manifest.read_text()) if manifest.exists() and copy.is_dir() else {}
    # Mark every file as out of date first, in case this is interrupted.
    write_if_changed(manifest, json.dumps(dict.fromkeys([*known, *ours])).encode())

    now: dict[str, int | None] = dict.fromkeys(ours)
    for name, entry in _sources(source):
        if name in ours:
            continue
        now[name] = entry.stat(follow_symlinks=False).st_ctime_ns
        if known.get(name) != now[name]:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).unlink(missing_ok=True)
            shutil.copy(entry.path, copy / name, follow_symlinks=False)
    for name in known.keys() - now.keys():
        (copy / name).unlink(missing_ok=True)
    for name, content in ours.items():
        write_if_changed(copy / name, content)
    write_if_changed(manifest, json.dumps(now).encode())
