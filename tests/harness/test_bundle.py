# SPDX-License-Identifier: GPL-2.0-or-later
"""`cache export` and `cache import`."""

import json
import os
import random
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

import toy
from amdvi_lab import build, paths
from amdvi_lab.build import bundle, qemu
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.errors import LabError, UsageError
from lab import error_line, lab


class Lab:
    """Two toy recipes, with a way to switch to another machine's empty cache."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.file = folder / "builds.zip"
        self.built = []
        self.program = "#!/bin/sh\n"
        monkeypatch.setattr(paths, "CHECKOUT", folder)
        self.tarball = toy.tarball()
        upstream = replace(toy.upstream(), from_debian=self.fetch)
        for name, own in {"qemu": upstream, "image": None}.items():
            (source := folder / f"{name}.c").write_text("one")
            recipe = Recipe(name, own, lambda source=source: [source], self.make)
            monkeypatch.setitem(build.RECIPES, name, recipe)

    def fetch(self, _, destination):
        self.built.append("fetch")
        destination.write_bytes(self.tarball)

    def make(self, job, output):
        self.built.append(job.name)
        (output / "bin").mkdir()
        (output / qemu.BINARY).write_text(self.program)
        (output / qemu.BINARY).chmod(0o755)
        (output / "data").write_text(job.name * 100)

    def move_to(self, machine):
        self.built.clear()
        self.monkeypatch.setenv("AMDVI_LAB_CACHE", str(self.folder / machine))

    def export(self):
        self.move_to("first")
        with self.file.open("wb") as file:
            bundle.write(build.recipes_named(["qemu", "image"]), file)
        self.move_to("second")
        return self.file

    def rewrite(self, change):
        with zipfile.ZipFile(self.file) as archive:
            members = {member: archive.read(member) for member in archive.infolist()}
        with zipfile.ZipFile(self.file, "w") as archive:
            for member, content in members.items():
                if (changed := change(member, content)) is not None:
                    archive.writestr(member, changed)

    def holds(self):
        found = (paths.cache_root() / "results").rglob("*")
        return {
            str(p.relative_to(paths.cache_root())): p.read_bytes() for p in found if p.is_file()
        }


@pytest.fixture
def toys(tmp_path, monkeypatch):
    return Lab(tmp_path, monkeypatch)


def test_imported_builds_need_no_download_and_no_build(toys):
    assert bundle.install(toys.export()) == ["qemu", "image"]
    result = build.RECIPES["qemu"].ensure()
    assert ((result / "data").read_text(), toys.built) == ("qemu" * 100, [])
    assert not os.access(result / "data", os.X_OK)
    assert bundle.install(toys.file) == ["qemu", "image"]

    with (onward := toys.folder / "onward.zip").open("wb") as file:
        bundle.write(build.recipes_named(["qemu"]), file)
    toys.move_to("third")
    assert (bundle.install(onward), build.RECIPES["qemu"].is_built()) == (["qemu"], True)


def test_edit_after_an_import_builds_on_the_tarball_that_comes(toys):
    bundle.install(toys.export())
    toys.tarball = toy.tarball("1.2.4")
    (toys.folder / "qemu.c").write_text("two")
    build.RECIPES["qemu"].ensure()
    assert toys.built == ["fetch", "qemu"]
    assert build.RECIPES["qemu"].upstream.release().version == "1.2.4"


def test_builds_of_other_sources_are_left_out(toys, capsys):
    toys.export()
    (toys.folder / "qemu.c").write_text("two")
    assert bundle.install(toys.file) == ["image"]
    assert "qemu: left out, since it was built from other sources" in capsys.readouterr().err
    assert not build.RECIPES["qemu"].upstream.is_known()

    (toys.folder / "image.c").write_text("two")
    with pytest.raises(UsageError, match="image: it was built from other sources"):
        bundle.install(toys.file)


def test_cache_keeps_its_own_upstream_release(toys, capsys):
    toys.export()
    toys.tarball = toy.tarball("1.2.4")
    build.RECIPES["qemu"].upstream.fetch()
    assert bundle.install(toys.file) == ["image"]
    assert "toy (1.2.3) than this cache has (1.2.4)" in capsys.readouterr().err


def test_qemu_that_cannot_run_is_refused_with_the_loaders_words(toys):
    toys.program += "echo version GLIBC_9 not found >&2; exit 1\n"
    with pytest.raises(LabError, match=r"cannot run here.*\n.*GLIBC_9 not found"):
        bundle.install(toys.export())
    assert toys.holds() == {}


def test_damage_is_refused_or_harmless(toys):
    bundle.install(toys.export())
    whole, good, chance = toys.holds(), toys.file.read_bytes(), random.Random(1)
    for trial in range(150):
        at = chance.randrange(len(good))
        rest = bytes([good[at] ^ 1 << trial % 8]) + good[at + 1 :] if trial % 10 else b""
        toys.file.write_bytes(good[:at] + rest)
        toys.move_to(f"trial-{trial}")
        try:
            bundle.install(toys.file)
        except LabError:
            assert toys.holds() == {}
        else:
            assert toys.holds() == whole


# Offsets in the first entry of the central directory, or back from the end of the file
@pytest.mark.parametrize(
    ("offset", "value"),
    [(10, zipfile.ZIP_LZMA), (10, zipfile.ZIP_BZIP2), (28, 0), (40, 0o244), (-4, 0x7F)],
    ids=["lzma", "bzip2", "no name", "mode", "directory offset"],
)
def test_damage_that_no_crc_covers_is_refused(toys, offset, value):
    toys.program += f"# {random.Random(1).randbytes(100_000).hex()}\n"
    content = bytearray(toys.export().read_bytes())
    content[offset if offset < 0 else content.index(b"PK\1\2") + offset] = value
    toys.file.write_bytes(content)
    with pytest.raises(UsageError, match="is damaged"):
        bundle.install(toys.file)
    assert toys.holds() == {}


def test_export_that_does_not_count_its_programs_is_still_imported(toys):
    toys.export()
    toys.rewrite(lambda _, content: content.replace(b', "programs": 1', b""))
    assert bundle.install(toys.file) == ["qemu", "image"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "it has format 2; this amdvi-lab reads format 1"),
        ({"kind": "profile"}, "so it is not a cache"),
        ({"builds": {}}, "it is empty"),
        ({"builds": {"image": {"inputs": 1}}}, '"inputs" must be text'),
    ],
)
def test_manifest_is_checked(toys, change, message):
    def edit(member, content):
        is_manifest = member.filename == bundle.MANIFEST
        return json.dumps(json.loads(content) | change) if is_manifest else content

    toys.export()
    toys.rewrite(edit)
    with pytest.raises(UsageError, match=message):
        bundle.install(toys.file)


def test_missing_file_is_noticed(toys):
    toys.export()
    toys.rewrite(lambda member, content: None if member.filename == "qemu/data" else content)
    with pytest.raises(UsageError, match="it has 1 of the 2 files of qemu"):
        bundle.install(toys.file)
    assert toys.holds() == {}


def test_no_name_leads_out_of_its_build(toys):
    def stray(member, content):
        member.filename = member.filename.replace("image/data", "image/../../../../stray")
        return content

    toys.export()
    toys.rewrite(stray)
    bundle.install(toys.file)
    assert [*toys.folder.rglob("stray")] == [build.RECIPES["image"].result() / "stray"]


def test_wrong_usage(tmp_path):
    (text := tmp_path / "notes").write_text("not an archive")
    assert "no export of a cache" in error_line(lab("cache", "import", text), 2)
    assert "No such file" in error_line(lab("cache", "import", tmp_path / "nonesuch"), 125)
    assert "cannot write" in error_line(lab("cache", "export", tmp_path / "no/folder"), 2)
    assert "cannot build 'linux'" in error_line(lab("cache", "export", text, "linux"), 2)


def test_demo_runs_from_an_import_with_no_compiler(tmp_path):
    file = tmp_path / "builds.zip"
    assert lab("cache", "export", file, timeout=600).returncode == 0
    (tools := tmp_path / "bin").mkdir()
    for name in ("setpriv", "sh", "addr2line"):
        (tools / name).symlink_to(shutil.which(name))
    cache = tmp_path / "cache"
    bare = os.environ | {"AMDVI_LAB_CACHE": str(cache), "PATH": str(tools)}

    def run(*arguments):
        argv = [sys.executable, "-m", "amdvi_lab", *arguments]
        return subprocess.run(argv, env=bare, stdout=subprocess.PIPE, check=True).stdout

    run("cache", "import", file)
    assert run("run", "--check", "--", "morsel-demo").count(b"\nok ") == 5
    assert not (cache / "trees").exists()
    assert not [*cache.glob("downloads/*/*")]
