# SPDX-License-Identifier: GPL-2.0-or-later
"""Every example of the manual works as printed, and every link leads somewhere."""

import re
import shutil
import subprocess
import sys

import pytest

from amdvi_lab import host
from amdvi_lab.cli import COMMANDS
from amdvi_lab.errors import FINDINGS_STATUS
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.vm.config import OPTIONS
from manual import PAGES, RUNNABLE, examples, fences, matches

MOCKS = {
    "ssh": "#!/bin/sh\n",
    "scp": "#!/bin/sh\n",
    "scripts/amdvi-lab": f"#!{sys.executable}\n"
    "from amdvi_lab.cli import make_parser\nmake_parser().parse_args()\n",
}


def pages_with(*places):
    chosen = [page for page in PAGES if examples(page, *places)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture
def clone(tmp_path):
    litter = shutil.ignore_patterns(".git", ".*_cache", "__pycache__", "job-results")
    return shutil.copytree(CHECKOUT, tmp_path / "amdvi-lab", ignore=litter)


def run(argv, folder):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run(argv, cwd=folder, text=True, timeout=3600, **streams)
    # What a run must first fetch or build depends on the cache.
    progress = r"(?m)^(amdvi-lab: (waiting for|installing|(?!checker)[\w-]+:) |make\[\d\]: ).*\n"
    return result.returncode, re.sub(progress, "", result.stdout)


def follow(example, folder):
    if example.language == "python":
        (folder / "mine").mkdir(exist_ok=True)
        (folder / "mine/pytest.ini").touch()
        (file := folder / "mine/test_mine.py").write_text(example.text)
        as_tests = ["-m", "pytest", "-p", "amdvi_lab.pytest_plugin"]
        status, output = run(
            [sys.executable, *as_tests * ("def test_" in example.text), file], folder
        )
        assert status == 0, output
        return

    for command, shown in example.steps():
        status, output = run(["bash", "-eo", "pipefail", "-c", command], folder)
        assert status == (FINDINGS_STATUS if "FINDING" in (shown or "") else 0), command + output
        assert shown is None or matches(shown, output), f"$ {command}\n{output}"


@pages_with("")
def test_examples(page, clone):
    for example in examples(page, ""):
        follow(example, clone)


@pytest.mark.long
@pages_with("long")
def test_slow_examples(page, clone):
    host.ensure("dpdk")
    for example in examples(page, "long"):
        follow(example, clone)


@pages_with("guest")
def test_examples_for_the_guests_shell(page, boot):
    vm = boot()
    for example in examples(page, "guest"):
        vm.shell(f"set -o pipefail\n{example.text}")


@pages_with("ryzen")
def test_examples_for_a_real_machine(page, clone, monkeypatch):
    """Only as far as their command lines. tests/hardware does the work, on its stand-in."""
    for name, script in MOCKS.items():
        (clone / name).write_text(script)
        (clone / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(clone), prepend=":")
    for example in examples(page, "ryzen"):
        follow(example, clone)


def test_no_example_is_left_out():
    for page in PAGES:
        for fence in fences(page):
            assert fence.language in (*RUNNABLE, "c", "json", "toml", "text"), page
            assert fence.where in ("", "long", "guest", "ryzen"), page
            assert fence.language != "text" or not re.search(r"(?m)^\$ ", fence.text), page


@pytest.mark.parametrize(
    ("output", "is_same"),
    [
        ("ok  0x1f at 3.5 s\nend\n", True),
        ("ok 7 at 10 s\nmore\nend\n", True),
        ("no 7 at 10 s\nend\n", False),
        ("ok 7 at 10 s\nend\nmore\n", False),
    ],
)
def test_output_that_has_drifted_is_noticed(output, is_same):
    assert matches("ok 0x2 at 1 s\n...\nend\n", output) == is_same


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_page_and_command_is_listed():
    readme, reference = PAGES[0].read_text(), (CHECKOUT / "docs/cli.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    names = [command.__name__.rpartition(".")[2] for command in COMMANDS]
    assert [name for name in names if f"`{name}`" not in reference] == []


def test_grep_finds_every_option_of_run():
    named = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in PAGES)))
    # "--trace-" is no option, but the prefix of the filters.
    flags = {option.flag for option in OPTIONS.values() if not option.flag.endswith("-")}
    assert flags - named == set()


def test_each_hazard_names_tests_that_exist():
    page = (CHECKOUT / "docs/morsel-hazards.md").read_text()
    # Linux's own functions, which the page names too, have at most three words.
    named = set(re.findall(r"`((?:[a-z0-9]+_){3,}[a-z0-9]+)`", page))
    files = [
        *CHECKOUT.glob("tests/guest/*.py"),
        *CHECKOUT.glob("guest-image/tests/**/*.c"),
        *CHECKOUT.glob("guest-kernel/src/**/kunit_*.h"),
    ]
    defined = set(re.findall(r"\w+", " ".join(file.read_text() for file in files)))
    assert named
    assert named - defined == set()
