# SPDX-License-Identifier: GPL-2.0-or-later
"""The layers of the model's core and of the checker, and adding a rule as a user would."""

import graphlib
import json
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from amdvi_lab.build import core, qemu
from amdvi_lab.paths import CHECKOUT

MODEL, CHECKER = (folder.relative_to(core.PROJECT) for folder in (core.HOME, core.CHECKER))
CHECKERS_FOLDERS = (
    *("guest", "guest/linux", "report"),
    *("invalidation", "mappings", "protocol", "dma-api", "."),
)
# Each may use only itself and those before it.
LAYERS = (
    *(MODEL / name for name in ("formats", "cache", "walk", "device", "trace")),
    *(CHECKER / name for name in CHECKERS_FOLDERS),
)
SOURCES = sorted(
    name
    for folder in (core.HOME, core.CHECKER)
    for path in folder.rglob("*.[ch]")
    if {"tests", "tools", "qemu"}.isdisjoint((name := path.relative_to(core.PROJECT)).parts)
)


def goes_against_the_layers(user, used):
    return LAYERS.index(used.parent) > LAYERS.index(user.parent)


def output_of(*argv):
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A build of a copy of hw/, which got the example rule after it had been configured."""
    copy = shutil.copytree(core.PROJECT, tmp_path_factory.mktemp("extended") / "hw")
    build = copy.with_name("build")
    output_of(
        "meson", "setup", "-Ddebug=false", f"-Dqemu_source={qemu.TREE.unpacked()}", build, copy
    )

    shutil.copy(CHECKOUT / "examples/rule/whole-flush.c", copy / CHECKER / "protocol")
    with (copy / CHECKER / "rules.txt").open("a") as table:
        table.write("whole-flush finding protocol/whole-flush.c All was flushed\n")

    libraries = MODEL / "libcore.a", CHECKER / "tests/libchecker.a"
    output_of("ninja", "-C", build, *libraries, CHECKER / "tests/libqemu-utilities.a")
    return build


def symbols_in(build, root, sources):
    """The source file, nm's letter, the name and the section of each symbol."""
    objects = {
        (build / each["file"]).resolve(): build / each["output"]
        for each in json.loads((build / "compile_commands.json").read_text())
    }
    found = []
    for source in sources:
        if source.suffix == ".c":
            lines = output_of("nm", "--format=sysv", objects[(root / source).resolve()]).split("\n")
            rows = [[part.strip() for part in line.split("|")] for line in lines if "|" in line]
            found += [(source, row[2], row[0], row[6]) for row in rows]
    return found


@pytest.fixture(scope="module")
def symbols(extended):
    return symbols_in(extended, extended.with_name("hw"), SOURCES)


def uses_among(symbols):
    """The file that uses a function or a variable, the file that defines it, and its name."""
    homes = {name: source for source, letter, name, _ in symbols if letter in "TDRB"}
    return [
        (source, homes[name], name)
        for source, letter, name, _ in symbols
        if letter == "U" and name in homes
    ]


def includes():
    for source in SOURCES:
        for name in re.findall(r'#\s*include "(.*)"', (core.PROJECT / source).read_text()):
            for folder in (core.PROJECT / source.parent, CHECKOUT):
                if (folder / name).is_file():
                    yield source, (folder / name).resolve().relative_to(core.PROJECT.resolve())


def check_for_cycles(pairs):
    graph = defaultdict(set)
    for user, used, *_ in pairs:
        graph[user].add(used)
    graphlib.TopologicalSorter(graph).prepare()  # Its error names the files of a cycle.
    return graph


def test_each_file_is_in_a_layer():
    assert {source.parent for source in SOURCES} == set(LAYERS)


def test_no_include_goes_against_the_layers():
    assert len([*includes()]) > len(SOURCES)
    assert [pair for pair in includes() if goes_against_the_layers(*pair)] == []


def test_no_call_goes_against_the_layers(symbols):
    uses = uses_among(symbols)
    assert (MODEL / "device/requests.c", MODEL / "walk/request.c", "avi_walk_request") in uses
    assert [use for use in uses if goes_against_the_layers(*use[:2])] == []


def test_no_files_of_the_checker_are_in_a_cycle(symbols):
    pairs = [*uses_among(symbols), *includes()]
    graph = check_for_cycles(pair for pair in pairs if pair[0].is_relative_to(CHECKER))
    assert CHECKER / "invalidation/pending.c" in graph[CHECKER / "invalidation/page-stores.c"]


def test_no_files_of_the_checkers_qemu_object_are_in_a_cycle():
    """Only QEMU's build compiles these, so this goes by the names in their text."""
    texts = {path.name: path.read_text() for path in (core.CHECKER / "qemu").glob("*.c")}
    exported = re.compile(r"(?m)^(?!static|typedef)\w[\w *]*?(dma_check_\w+)(?:\(| =)")
    graph = check_for_cycles(
        (user, used)
        for used, text in texts.items()
        for name in exported.findall(text)
        for user in texts
        if user != used and re.search(rf"\b{name}\b", texts[user])
    )
    assert "tcg-hooks.c" in graph["object.c"]


def test_there_is_no_global_variable(symbols):
    assert any(section.startswith(".rodata") for *_, section in symbols)
    writable = re.compile(r"\*COM\*|\.t?(bss|data)(?!\.rel\.ro)")
    assert [symbol for symbol in symbols if writable.match(symbol[3])] == []


def test_a_rule_is_one_file_and_one_row(extended, tmp_path):
    glib = output_of("pkg-config", "--cflags", "--libs", "glib-2.0").split()
    tests = extended / CHECKER / "tests"
    libraries = (
        tests / "libchecker.a",
        tests / "libqemu-utilities.a",
        extended / MODEL / "libcore.a",
    )
    folders = CHECKOUT, core.CHECKER / "tests", extended / CHECKER
    source = Path(__file__).with_name("flush_twice.c")
    output_of("cc", *(f"-I{f}" for f in folders), source, *libraries, *glib, "-o", tmp_path / "a")
    (tmp_path / "trace").write_bytes(subprocess.check_output([tmp_path / "a"]))

    argv = [CHECKOUT / "scripts/amdvi-lab", "trace", "check", tmp_path / "trace"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 123, result.stderr
    assert re.findall("FINDING: (.*)", result.stdout) == ["whole address space flushed"]
    assert "repeats" not in result.stdout
    assert re.search(r"translations lost: +1\n", result.stdout)
    assert "a flush of only what was unmapped would do" in result.stdout
