# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab patches`: a series as git commits to edit, and back as files.

Where a series has parts, each commit names its own in a `Part:` line, which survives a rebase.
The patch files have no such line, since their folder says it.
"""

import hashlib
import re
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from amdvi_lab.build.tree import Tree, apply_patch, unpack
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.text.messages import indented_tail, say

BASE = "upstream"
SUBJECT = "Subject: [PATCH] "
NAME_LENGTH = 52
# In the git tree: the hash of each patch file that its commits came from or were written to
KNOWN_PATCHES = ".git/amdvi-lab-patches"
PART_LINE = re.compile(r"(?m)^Part: *(.*)\n")


def _git(directory: Path, *arguments: str, stdin: str = "") -> str:
    if not shutil.which("git"):
        raise LabError("this host lacks git")
    # Patch files name no author, so these commits need none either.
    identity = ["-c", "user.name=amdvi-lab", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    result = subprocess.run(
        ["git", *identity, *arguments], cwd=directory, input=stdin, capture_output=True, text=True
    )
    if result.returncode:
        raise LabError(f"git {arguments[0]} failed in {directory}", indented_tail(result.stderr, 5))
    return result.stdout


def _hash_of(patch: Path) -> str:
    return hashlib.sha256(patch.read_bytes()).hexdigest()


def _note_patches(tree: Tree, directory: Path) -> None:
    with (directory / KNOWN_PATCHES).open("a") as file:
        file.writelines(f"{_hash_of(patch)}\n" for patch in tree.patches())


def _refuse_unknown_patches(tree: Tree, directory: Path, new: Collection[str]) -> None:
    """A patch file that was added or edited since `check_out` would be lost."""
    known = directory / KNOWN_PATCHES
    for patch in tree.patches() if known.exists() else ():
        if _hash_of(patch) not in known.read_text() and patch.read_text() not in new:
            raise UsageError(
                f"{patch} is new or changed, and {directory} has no commit for it;"
                " make that commit and delete the file, or run `patches edit` again"
            )


def check_out(tree: Tree, directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise UsageError(f"{directory} exists and is not an empty folder")
    directory.mkdir(parents=True, exist_ok=True)
    unpack(tree.upstream.fetch().tarball, directory)
    _git(directory, "init", "-q")
    _git(directory, "add", "-f", ".")
    _git(directory, "commit", "-qm", BASE)
    _git(directory, "tag", BASE)

    for patch in tree.patches():
        apply_patch(patch, directory)
        message = patch.read_text().partition("\n---\n")[0].removeprefix(SUBJECT)
        if patch.parent.name in tree.parts:
            message += f"\nPart: {patch.parent.name}\n"
        _git(directory, "commit", "-qaF-", stdin=message)
    _note_patches(tree, directory)

    # Our own files are copied in so that the tree builds. They are edited in the checkout.
    overlay = tree.overlay()
    (directory / ".git/info").mkdir(exist_ok=True)
    (directory / ".git/info/exclude").write_text("".join(f"/{name}\n" for name in overlay))
    for name, path in overlay.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory / name)
    say(f"{directory} has one commit for each patch, on top of the tag '{BASE}'")


def _folder_for(tree: Tree, message: str, previous: Path) -> Path:
    """A commit that names no part belongs to that of the commit before it."""
    subject, _, body = message.partition("\n")
    folders = tree.patch_folders()
    later = {folder: start for start, folder in tree.later_series}
    if matching := [folder for folder, start in later.items() if subject.startswith(start)]:
        folder = matching[-1]
    elif tree.parts and (named := PART_LINE.search(body)):
        if named[1] not in tree.parts:
            parts = ", ".join(tree.parts)
            raise UsageError(f"'{subject}' names the part '{named[1]}', but there are only {parts}")
        folder = tree.patch_directory / named[1]
    else:
        folder = folders[0] if previous in later else previous

    if folders.index(folder) < folders.index(previous):
        which = f"that start '{later[previous]}'" if previous in later else f"of '{previous.name}'"
        raise UsageError(f"'{subject}' must come before those {which}")
    return folder


def refresh(tree: Tree, directory: Path) -> None:
    if not (directory / ".git").exists() or not _git(directory, "tag", "-l", BASE):
        raise UsageError(f"{directory} was not made by `amdvi-lab patches edit`")
    if (
        tree.upstream.parse_version(
            _git(directory, "show", f"{BASE}:{tree.upstream.version_file}")
        ).rpartition(".")[0]
        != tree.upstream.series
    ):
        raise UsageError(f"{directory} is not a tree of {tree.upstream.name}")
    if _git(directory, "status", "--porcelain", "-uno"):
        raise UsageError(f"{directory} has changes that are not committed")
    if added := _git(directory, "diff", "--name-only", "--diff-filter=AD", BASE).split():
        raise UsageError(f"patches only change upstream's files, but {added[0]} is new or deleted")

    patches: dict[Path, str] = {}
    folder = tree.patch_folders()[0]
    for commit in _git(directory, "rev-list", "--reverse", f"{BASE}..").split():
        slug, message = _git(directory, "show", "-s", "--format=%f%n%B", commit).split("\n", 1)
        folder = _folder_for(tree, message, folder)
        if tree.parts:
            message = PART_LINE.sub("", message)

        diff = _git(directory, "diff-tree", "-p", "--no-commit-id", commit)
        # Blob hashes would change the file with every point release.
        diff = re.sub(r"(?m)^index .*\n", "", diff)
        number = 1 + sum(path.parent == folder for path in patches)
        name = f"{number:04}-{slug[:NAME_LENGTH].rstrip('-.')}.patch"
        patches[folder / name] = f"{SUBJECT}{message.strip()}\n\n---\n{diff}"

    _refuse_unknown_patches(tree, directory, patches.values())
    for old in tree.patches():
        old.unlink()
    for path, text in patches.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    _note_patches(tree, directory)
    folders = [tree.patch_directory, *(folder for _, folder in tree.later_series)]
    say(f"wrote {len(patches)} patches to {' and '.join(map(str, folders))}")
