# SPDX-License-Identifier: GPL-2.0-or-later
"""`--kconfig`, `--with`, and bisecting."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from amdvi_lab.build import kconfig, kernel, own, parts, patched_copy
from amdvi_lab.build.tree import PATCHED_FILE, unpack
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.vm import VmConfig
from amdvi_lab.vm.inputs import Inputs
from amdvi_lab.vm.software import guest_for
from amdvi_lab.vm.validation import validate
from lab import LAB, error_line, lab

DRIVER = "drivers/iommu/amd/iommu.c"
FLUSH = "amd_iommu_domain_flush_pages(dom, gather->start,"
READ = "dd if=/dev/nvme0n1 of=/dev/null bs=64K count=4 iflag=direct"


def test_options_as_people_write_them(tmp_path):
    (file := tmp_path / "mine").write_bytes(
        b"\xef\xbb\xbf# mine\r\n\r\n  CONFIG_A=y  \r\n# CONFIG_B is not set\r\nC = 0x10"
    )
    options = kconfig.read([str(file), "D=m", "CONFIG_E=some text", 'F="x"'])
    assert options.required.splitlines() == options.fragment.splitlines()[3:]
    assert options.fragment.splitlines() == [
        *("CONFIG_A=y", "CONFIG_B=n", "CONFIG_C=0x10"),
        *("CONFIG_D=m", 'CONFIG_E="some text"', 'CONFIG_F="x"'),
    ]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("#\xa0CONFIG_A\xa0is\xa0not\xa0set", "CONFIG_A=n"),
        ("# CONFIG_A is not set  # too slow", "CONFIG_A=n"),
        ("CONFIG_A\t=\xa0y # needed", "CONFIG_A=y"),
        ('CONFIG_A="a # b" # "c"', 'CONFIG_A="a # b"'),
        (r'CONFIG_A="a \"b\" # c"', r'CONFIG_A="a \"b\" # c"'),
    ],
)
def test_line_that_is_pasted_or_annotated(line, meant):
    assert kconfig.read([line]).fragment == f"{meant}\n"


def test_file_may_be_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"CONFIG_A=y\n")
    os.close(writer)
    inputs = Inputs(VmConfig(kconfig=[f"/dev/fd/{reader}"]))
    validate(inputs)
    assert guest_for(inputs).kernel.options.fragment == "CONFIG_A=y\n"
    os.close(reader)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"CONFIG_A=y\nCONFIG_B\n", "line 2 of .* is not OPTION=VALUE"),
        ("CONFIG_A=y".encode("utf-16"), "is not UTF-8 text"),
        (b"#" * (2 << 20), "larger than a config may be"),
    ],
    ids=["line", "encoding", "size"],
)
def test_wrong_file(tmp_path, content, message):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        kconfig.read([str(tmp_path / "mine")])


@pytest.fixture
def few_files(tmp_path):
    """A tree with just the files that the markers change."""
    kernel.TREE.patched_files()
    markers = kernel.tree_with(["markers"])
    names = {
        name for patch in markers.patches() for name in PATCHED_FILE.findall(patch.read_text())
    }
    for name in (*names, "arch/x86/Kconfig"):
        (path := tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        original = kernel.TREE.home() / "originals" / name
        path.write_bytes(original.read_bytes() if name in names else b"")
    return tmp_path / "tree"


def test_copy_follows_the_tree_and_leaves_it_alone(few_files, tmp_path):
    for name in ("same.c", "edited.c", "gone.c", "built.o", ".built.o.cmd", ".config"):
        (few_files / name).write_text("one")
    before, copy = (few_files / DRIVER).read_text(), tmp_path / "copy"
    patched_copy.update(few_files, kernel.tree_with(["markers"]), copy)
    times = {file: file.stat().st_mtime_ns for file in (copy / "same.c", copy / DRIVER)}
    assert (few_files / DRIVER).read_text() == before != (copy / DRIVER).read_text()

    (few_files / "edited.c").write_text("two")
    (few_files / "gone.c").unlink()
    patched_copy.update(few_files, kernel.tree_with(["markers"]), copy)
    assert {f.name: f.read_text() for f in copy.glob("*.*")} == {"same.c": "one", "edited.c": "two"}
    assert times == {file: file.stat().st_mtime_ns for file in times}

    patched_copy.update(few_files, kernel.tree_with([]), copy)
    assert (copy / DRIVER).read_text() == before
    assert not [*copy.rglob("*markers*")]


def test_hunk_that_does_not_fit_is_named(few_files, tmp_path):
    (few_files / DRIVER).write_text("nothing alike\n")
    misfit = rf"markers/0\d+-.*patch: hunk 1, for {DRIVER}:\d+, does not fit"
    with pytest.raises(LabError, match=misfit) as caught:
        patched_copy.update(few_files, kernel.tree_with(["markers"]), tmp_path / "copy")
    # So that a bisection skips it
    assert caught.value.status == 125


@pytest.mark.long
def test_option_reaches_our_kernel():
    options = "run", "--kconfig", "DUMMY=m", "--load=dummy"
    assert b"dummy0" in lab(*options, "ls", "/sys/class/net", timeout=3600).stdout
    refused = lab("run", "--kconfig", "NO_SUCH_THING=y", "true", timeout=3600)
    assert (refused.returncode, b"honour CONFIG_NO_SUCH_THING" in refused.stderr) == (125, True)


@pytest.fixture
def tree(tmp_path):
    """Linux as released. It and its copy take gigabytes, and no later run would use them."""
    (tree := tmp_path.resolve() / "linux").mkdir()
    unpack(kernel.UPSTREAM.fetch().tarball, tree)
    yield tree
    for folder in (tree, own.home_for(tree, is_copy=True)):
        shutil.rmtree(folder, ignore_errors=True)


def bisect_command():
    """As the manual gives it."""
    (line,) = re.findall(r"(?m)^    git (bisect run .*)", (CHECKOUT / "docs/guests.md").read_text())
    line = line.replace("amdvi-lab", str(LAB)).replace(
        "-- CMD", f"--append=iommu.strict=1 -- {READ}"
    )
    return shlex.split(line)


@pytest.mark.long
def test_bisection_finds_a_missed_flush_and_takes_a_warning_or_a_panic_for_bad(tree):
    make = ["make", "-s", f"KCONFIG_ALLCONFIG={parts.HOME / 'config/small.config'}", "allnoconfig"]
    subprocess.run(make, cwd=tree, check=True)

    def git(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
        return subprocess.check_output(["git", *identity, *arguments], cwd=tree, text=True)

    def commit(subject, old="", new=""):
        source = (tree / DRIVER).read_text()
        assert old in source
        (tree / DRIVER).write_text(f"{source.replace(old, new)}/* {subject} */\n")
        git("add", "-f", DRIVER)
        git("commit", "-m", subject)

    git("init")
    commit("good")
    git("tag", "good")
    commit("harmless")
    commit("bad", FLUSH, f"if (0) {FLUSH}")
    commit("unrelated")
    commit("does not build", "/* unrelated */", "nonsense")
    commit("builds again", "nonsense", "/* mended */")
    commit("another")
    commit("one more")
    commit("bad")
    git("bisect", "start", "HEAD", "good")
    git(*bisect_command())
    log = git("bisect", "log")
    assert log.splitlines()[-1].startswith("# first bad commit:")
    assert log.endswith("] bad\n")
    assert "] does not build\ngit bisect skip" in log
    git("bisect", "reset")

    for bug, words in ("WARN_ON_ONCE(1);", "WARNING"), ('panic("on purpose");', "on purpose"):
        git("checkout", "--detach", "good")
        commit("bad", FLUSH, f"{bug} {FLUSH}")
        step = subprocess.run(bisect_command()[2:], cwd=tree, capture_output=True, text=True)
        # What `git bisect run` takes for a bad commit
        assert step.returncode in {*range(1, 128)} - {125}, step.stderr
        assert words in step.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--with markers", "--with needs --kernel-tree"),
        ("--kernel-tree . --with markers,fries", "the series has no part 'fries'"),
        ("--kconfig A=y --kernel debian:sid", "--kconfig needs a kernel that is built here"),
        ("--kconfig nonesuch", "--kconfig takes OPTION=VALUE or a file"),
        ("--kernel debian:trixy", "'trixy' is not one of Debian's suites bookworm, "),
        ("--root /nonesuch", "--root: /nonesuch is not a folder"),
        ("--root / --no-agent", "--root needs the agent"),
        ("--no-agent true", "--no-agent takes no command"),
        ("--uefi", "--uefi needs --no-agent"),
        ("--initrd /nonesuch", "--initrd: /nonesuch is not a file"),
        ("--hypervisor debian:kvm", "--hypervisor takes debian:xen or a file"),
        ("--after-reboot true", "--after-reboot needs --reboots"),
        ("--load=-r", "--load takes 'MODULE [PARAMETER=VALUE...]'"),
    ],
)
def test_wrong_usage(arguments, message, tmp_path):
    assert message in error_line(lab("run", *arguments.split(), cwd=tmp_path), 2)
