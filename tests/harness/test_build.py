# SPDX-License-Identifier: GPL-2.0-or-later
"""The cache: patched trees, results, and what happens when a build does not finish."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import toy
from amdvi_lab import host, paths
from amdvi_lab.build import kernel, parts, series
from amdvi_lab.build.recipe import RESULTS_KEPT, Recipe, derived
from amdvi_lab.build.tree import Tree
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.paths import CHECKOUT
from lab import lab


@pytest.fixture
def tree(cache, tmp_path, monkeypatch):
    (tmp_path / "toy.tar.xz").write_bytes(toy.tarball())
    monkeypatch.setenv("AMDVI_LAB_TOY_TARBALL", str(tmp_path / "toy.tar.xz"))
    (tmp_path / "patches").mkdir()
    (tmp_path / "patches/0001-greet-in-French.patch").write_text(toy.PATCH)
    (tmp_path / "ours.c").write_text("ours")
    return Tree(
        toy.upstream(),
        tmp_path / "patches",
        lambda: {f"new/{p.name}": p for p in tmp_path.glob("*.c")},
    )


def contents(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def test_tree_follows_the_checkout_and_touches_nothing_else(tree, tmp_path):
    root = tree.prepare()
    assert contents(root) == {
        "VERSION": "1.2.3",
        "greeting": "bonjour\n",
        "other": "same\n",
        "new/ours.c": "ours",
    }
    written = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    tree.prepare()
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == written

    tree.patches()[0].unlink()
    (tmp_path / "ours.c").unlink()
    assert contents(tree.prepare()) == {
        "VERSION": "1.2.3",
        "greeting": "hello\n",
        "other": "same\n",
    }


def test_patch_that_does_not_apply_is_named(tree):
    tree.patches()[0].write_text(toy.PATCH.replace("-hello", "-hi"))
    with pytest.raises(LabError, match=r"0001-greet-in-French\.patch does not apply"):
        tree.prepare()


def commit(work, message):
    git = "git", "-c", "user.name=test", "-c", "user.email="
    subprocess.run([*git, "commit", "-qam", message], cwd=work, check=True)


def test_series_goes_to_git_and_back(tree, tmp_path):
    work = tmp_path / "work"
    series.check_out(tree, work)
    (work / "other").write_text("changed\n")
    with pytest.raises(UsageError, match="not committed"):
        series.refresh(tree, work)
    commit(work, "change the other\n\nWhy.")
    series.refresh(tree, work)
    first, second = tree.patches()
    assert (first.read_text(), second.name) == (toy.PATCH, "0002-change-the-other.patch")
    assert (tree.prepare() / "other").read_text() == "changed\n"
    with pytest.raises(UsageError, match="not an empty folder"):
        series.check_out(tree, work)


@pytest.mark.parametrize("name", ["0001-greet-in-French.patch", "0002-mine.patch"])
def test_refresh_keeps_a_patch_that_was_edited_or_added_meanwhile(tree, tmp_path, name):
    series.check_out(tree, tmp_path / "work")
    (mine := tmp_path / "patches" / name).write_text(toy.OTHER_PATCH)
    with pytest.raises(UsageError, match=f"{name} is new or changed"):
        series.refresh(tree, tmp_path / "work")
    assert mine.read_text() == toy.OTHER_PATCH


def test_later_series_goes_to_its_own_folder_and_must_come_last(tree, tmp_path):
    work, later = tmp_path / "work", tmp_path / "later"
    later.mkdir()
    tree = replace(tree, later_series=(("later:", later),))
    series.check_out(tree, work)
    (work / "greeting").write_text("salut\n")
    commit(work, "later: be brief")
    series.refresh(tree, work)
    patches = tree.patches()
    assert patches[1:] == [later / "0001-later-be-brief.patch"]
    assert (tree.prepare() / "greeting").read_text() == "salut\n"

    (work / "other").write_text("changed\n")
    commit(work, "change the other")
    with pytest.raises(UsageError, match="'change the other' must come before"):
        series.refresh(tree, work)
    assert tree.patches() == patches


@pytest.fixture
def split_tree(tree, tmp_path):
    """With a patch in each of its first and last parts, and one in a later series."""
    tree.patches()[0].unlink()
    for name, text in {
        "patches/fixes/0001-greet-in-French.patch": toy.FIX,
        "patches/extras/0001-change-the-other.patch": toy.OTHER_PATCH,
        "later/0001-later-be-brief.patch": toy.LATER_PATCH,
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    later = (("later:", tmp_path / "later"),)
    return replace(tree, parts=("fixes", "empty", "extras"), later_series=later)


def patch_files(tree):
    return {path: path.read_bytes() for path in tree.patches()}


def test_parts_go_to_git_and_back_byte_for_byte(split_tree, tmp_path):
    before = patch_files(split_tree)
    assert [path.parent.name for path in before] == ["fixes", "extras", "later"]
    series.check_out(split_tree, tmp_path / "work")
    for path in before:
        path.unlink()
    series.refresh(split_tree, tmp_path / "work")
    assert patch_files(split_tree) == before


@pytest.mark.parametrize(
    ("line", "folder"), [("", "fixes/0002"), ("Part: empty", "empty/0001")], ids=["none", "named"]
)
def test_new_commit_joins_the_part_that_it_names_or_follows(split_tree, tmp_path, line, folder):
    work = tmp_path / "work"
    series.check_out(split_tree, work)
    subprocess.run(["git", "reset", "-q", "--hard", "HEAD~2"], cwd=work, check=True)
    (work / "other").write_text("new\n")
    commit(work, f"renew\n\nWhy.\n\n{line}")
    series.refresh(split_tree, work)
    _, new = split_tree.patches()
    assert new == tmp_path / f"patches/{folder}-renew.patch"
    assert new.read_text().startswith("Subject: [PATCH] renew\n\nWhy.\n\n---\n")


@pytest.mark.parametrize(
    ("part", "error"),
    [("fixes", "must come before those of 'extras'"), ("nonesuch", "only fixes, empty, extras")],
)
def test_commit_for_a_wrong_part_changes_no_patch(split_tree, tmp_path, part, error):
    work, before = tmp_path / "work", patch_files(split_tree)
    series.check_out(split_tree, work)
    subprocess.run(["git", "reset", "-q", "--hard", "HEAD~"], cwd=work, check=True)
    (work / "other").write_text("new\n")
    commit(work, f"renew\n\nPart: {part}")
    with pytest.raises(UsageError, match=error):
        series.refresh(split_tree, work)
    assert patch_files(split_tree) == before


def test_choice_of_parts_brings_what_they_need_in_order():
    def names(*wanted):
        return [part.name for part in parts.choose(wanted)]

    assert names("markers") == ["markers"]
    assert names("planted") == ["fixes", "markers", "planted"]
    assert names("morsels", "markers") == ["fixes", "markers", "morsels"]
    with pytest.raises(UsageError, match="no part 'morsel'; it has fixes, nesting, markers"):
        names("morsel")


def test_every_file_of_the_series_is_in_a_part():
    others = "config", "mutants"
    files = {path for path in paths.files_below(parts.HOME) if path.parent.name not in others}
    assert [path.name for path in files - set(kernel.TREE.inputs())] == ["cover-letter.txt"]


@pytest.fixture
def copying(cache, tmp_path, monkeypatch):
    """A recipe that runs the script in `input`, and counts its runs."""
    monkeypatch.setattr(paths, "CHECKOUT", tmp_path)

    def build(job, output):
        job.run("trying", "sh", "-c", f"echo >>{tmp_path}/runs; . {tmp_path}/input", cwd=output)

    return Recipe("toy", None, lambda: [tmp_path / "input"], build)


def test_two_at_once_build_once_and_old_results_stay(copying, tmp_path):
    (tmp_path / "input").write_text("sleep 0.3; touch one")
    with ThreadPoolExecutor() as pool:
        (first,) = set(pool.map(lambda _: copying.ensure(), range(2)))
    (tmp_path / "input").write_text("touch two")
    assert [path.name for path in copying.ensure().iterdir()] == ["two"]
    (tmp_path / "input").write_text("sleep 0.3; touch one")
    assert copying.ensure() == first
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_new_result_with_an_old_date_is_not_pruned(cache):
    for number in range(RESULTS_KEPT):
        derived("packages", bytes(number), lambda _: None)
    assert derived("packages", b"old", lambda output: os.utime(output, (0, 0))).is_dir()


def test_edit_during_a_build_is_built_too(copying, tmp_path, cache):
    (tmp_path / "edited").write_text("touch new")
    (tmp_path / "input").write_text(f"touch old; mv {tmp_path}/edited {tmp_path}/input")
    result = copying.ensure()
    assert list((cache / "results/toy").glob("*/*")) == [result / "new"]


@pytest.mark.parametrize("ending", ["echo 'x.c:1: error: no'; seq 99; false", "kill -9 $$"])
def test_unfinished_build_does_not_pass_for_finished(copying, tmp_path, cache, ending):
    (tmp_path / "input").write_text(f"touch half; {ending}")
    with pytest.raises(LabError, match=f"trying failed; the log is {cache}/logs/toy.log") as caught:
        copying.ensure()
    assert ("x.c:1: error: no" in caught.value.detail) == ("error" in ending)
    assert not copying.is_built()


def test_cache_that_upstreams_builds_cannot_use(copying, tmp_path, monkeypatch):
    (tmp_path / "input").touch()
    monkeypatch.setenv("AMDVI_LAB_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(LabError, match="a path with no space, colon or comma"):
        copying.ensure()


def test_outputs_of_a_killed_make_are_discarded(tmp_path):
    for name, age in (("old.o", 3600), ("truncated.o", 600), ("last.o", 595)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    kernel.discard_last_outputs(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["old.o"]


def test_option_that_kconfig_dropped_is_noticed():
    fragment = "CONFIG_A=y\nCONFIG_B=y\n# CONFIG_C is not set\n# CONFIG_D is not set\n"
    assert kernel.unhonoured(fragment, "CONFIG_A=y\nCONFIG_D=y\n") == ["CONFIG_B", "CONFIG_D"]


def test_second_checkout_builds_nothing(tmp_path):
    copy = shutil.copytree(CHECKOUT, tmp_path / "a b,c", ignore=shutil.ignore_patterns(".*"))
    for name in ("qemu", "kernel", "vmlinux", "initrd"):
        expected = lab("path", name).stdout
        result = subprocess.run([copy / "scripts/amdvi-lab", "path", name], capture_output=True)
        assert (result.stdout, result.stderr) == (expected, b"")


def test_what_cannot_be_installed_is_named(cache, monkeypatch):
    monkeypatch.setitem(host.NEEDS, "build", (host.Need("frob-tools", "program", "nonesuch-frob"),))
    monkeypatch.setenv("AMDVI_LAB_NO_INSTALL", "1")
    with pytest.raises(LabError, match=r"lacks program nonesuch-frob \(Debian: frob-tools\)"):
        host.ensure("build")


def test_doctor(tmp_path):
    assert lab("doctor").returncode == 0
    for program in ("dirname", "readlink", "cmp"):
        (tmp_path / program).symlink_to(shutil.which(program))
    result = lab("doctor", env={"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert b"problem  missing program flex (Debian: flex)" in result.stdout


def test_doctor_misses_a_static_libc(tmp_path):
    script = f'case "$*" in *-static*) exit 1; esac; exec {shutil.which("gcc")} "$@"'
    (tmp_path / "gcc").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "gcc").chmod(0o755)
    result = lab("doctor", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert result.returncode == 1
    assert b"problem  missing static library libc.a (Debian: libc6-dev)" in result.stdout
