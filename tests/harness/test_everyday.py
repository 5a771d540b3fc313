# SPDX-License-Identifier: GPL-2.0-or-later
"""Completion, a user's own work, and the installed package."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import unpatched
from amdvi_lab import build
from amdvi_lab.build import own
from amdvi_lab.paths import CHECKOUT, cache_root
from lab import LAB, error_line, lab

MODULE = """
#include <linux/module.h>
#include <linux/morsel.h>

static int __init hello(void)
{
	pr_notice("mine: %ld\\n", PTR_ERR(morsel_get_from_fd(-1, false)));
	return 0;
}
module_init(hello);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("A user's module");
"""
MODULE_THAT_TELLS_ITS_CONFIG = """
#include <linux/module.h>

static int __init tell(void)
{
	pr_notice("mine: morsels %d, dummy %d\\n", IS_ENABLED(CONFIG_MORSEL), IS_ENABLED(CONFIG_DUMMY));
	return 0;
}
module_init(tell);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("A user's module");
"""
PROGRAM = """
#include <stdio.h>
#include <morsel.h>

int main(void)
{
	return printf("%lu\\n", morsel_size(morsel_create(1))) < 0;
}
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("va", "validate"), ("run --iommu sh", "shared"), ("run --col", "--cold")],
)
def test_bash_completes(typed, offered):
    script = f"""
    source <({LAB} completion bash)
    COMP_WORDS=(amdvi-lab {typed}); COMP_CWORD={len(typed.split())}
    $(complete -p amdvi-lab | sed 's/.*-F //; s/ .*//'); echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [offered]


def test_own_program_and_module_run_in_the_guest(tmp_path):
    (tmp_path / "mine.c").write_text(MODULE)
    (tmp_path / "Kbuild").write_text("obj-m += mine.o\n")
    built = lab("module", tmp_path, timeout=1800)
    assert built.stdout.decode() == f"{tmp_path / 'mine.ko'}\n", built.stderr.decode()

    sdk = build.artifact("initrd").parent
    cc = ["cc", "-static", f"-I{sdk}/include", "-xc", "-", "-xnone", sdk / "lib/libmorsel.a"]
    subprocess.run([*cc, "-o", tmp_path / "program"], input=PROGRAM.encode(), check=True)

    script = "/share/program; insmod /share/mine.ko; dmesg | grep -o 'mine: -.*'"
    assert (
        lab("run", "--share", tmp_path, "--", "sh", "-c", script).stdout == b"2097152\nmine: -9\n"
    )


def test_folder_that_is_no_tree_or_module_is_refused(tmp_path):
    assert "not a Linux source tree" in error_line(lab("run", "--kernel-tree", tmp_path), 2)
    assert "has no Kbuild" in error_line(lab("module", tmp_path), 2)

    (tmp_path / "arch/x86").mkdir(parents=True)
    (tmp_path / "arch/x86/Kconfig").touch()
    (tmp_path / ".config").write_text("CONFIG_BLK_DEV_INITRD=y\nCONFIG_VIRTIO_PCI=m\n")
    assert "CONFIG_VIRTIO_PCI" in error_line(lab("run", "--kernel-tree", tmp_path), 125)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--kernel-tree .", 125, "cannot load modules; give --kconfig MODULES=y"),
        ("--kernel-tree arch", 2, "not a Linux source tree"),
        ("--kernel-tree . --debug-kernel", 2, "each choose the kernel"),
        ("--kernel debian:sid --kconfig A=y", 2, "--kconfig needs a kernel that is built here"),
        ("--with markers", 2, "--with needs --kernel-tree"),
        ("--kernel bzImage", 2, "for another kernel, use --kernel-tree"),
    ],
)
def test_module_for_an_unfit_kernel_is_refused(tmp_path, options, status, message):
    (tmp_path / "arch/x86").mkdir(parents=True)
    (tmp_path / "arch/x86/Kconfig").touch()
    (tmp_path / ".config").write_text(own.NEEDED)
    (tmp_path / "Kbuild").touch()
    assert message in error_line(lab("module", *options.split(), ".", cwd=tmp_path), status)


@pytest.mark.long
def test_own_tree_is_built_and_booted_with_its_symbols(tmp_path):
    tree = unpatched.tree()
    options = ["--kernel-tree", tree, "--trace", tmp_path / "trace"]
    options += [f"--kconfig={option}" for option in unpatched.KCONFIG]
    result = lab("run", *options, "--", "sh", "-c", "uname -r; ! ls /dev/morsel", timeout=3600)
    assert (result.returncode, result.stdout[:4]) == (0, b"7.3."), result.stderr.decode()
    assert re.search(rb"does not have .*CONFIG_MORSEL", result.stderr)
    assert b"amd_iommu_" in lab("trace", "show", "--stacks", tmp_path / "trace").stdout
    assert not (tree / ".config").exists()


@pytest.mark.long
def test_module_follows_the_tree_and_options_that_it_is_built_for(tmp_path):
    (tmp_path / "mine.c").write_text(MODULE_THAT_TELLS_ITS_CONFIG)
    (tmp_path / "Kbuild").write_text("obj-m += mine.o\n")
    tree = ["--kernel-tree", unpatched.tree(), *(f"--kconfig={o}" for o in unpatched.KCONFIG)]
    # That tree has no 9p, so the module comes through standard input.
    script = "cat >/tmp/mine.ko; insmod /tmp/mine.ko; dmesg | grep -o 'mine: morsels.*'"
    for options, told in (
        ([], "morsels 1, dummy 0"),
        (tree, "morsels 0, dummy 0"),
        (["--kconfig=DUMMY=m"], "morsels 1, dummy 1"),
    ):
        built = lab("module", *options, tmp_path, timeout=3600)
        assert built.stdout.decode() == f"{tmp_path / 'mine.ko'}\n", built.stderr.decode()
        module = (tmp_path / "mine.ko").read_bytes()
        result = lab("run", *options, "sh", "-c", script, stdin=module, timeout=3600)
        assert result.stdout.decode() == f"mine: {told}\n", result.stderr.decode()


def copy_of_the_checkout(folder):
    """As a repository, with whatever has not been committed here."""
    shutil.copytree(CHECKOUT, folder, ignore=shutil.ignore_patterns(".git", "job-results"))
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.long
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_installed_package_runs_outside_any_checkout(tmp_path, form):
    source, venv, empty = copy_of_the_checkout(tmp_path / "source"), tmp_path / "v", tmp_path / "e"
    empty.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["AMDVI_LAB_CACHE"] = str(cache_root())

    def run(program, *arguments):
        argv = [venv / "bin" / program, *arguments]
        return subprocess.check_output(argv, cwd=empty, env=environment, text=True)

    subprocess.run([sys.executable, "-m", "venv", venv], env=environment, check=True)
    if form == "wheel":
        run("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    run(
        "pip", "install", *tmp_path.glob("*.whl") if form == "wheel" else [f"git+{source.as_uri()}"]
    )
    shutil.rmtree(source)

    assert run("amdvi-lab", "run", "--", "morsel-demo").count("\nok ") == 5
    (empty / "test_mine.py").write_text("def test_it(vm):\n    vm.run('true')\n")
    assert "1 passed" in run("pytest", "-q")

    # Changed, so that it must build from its own copy of the sources.
    (demo,) = venv.rglob("morsel-demo.c")
    demo.write_text(f'#include <stdio.h>\nint main(void) {{ return !puts("{tmp_path}"); }}\n')
    assert run("amdvi-lab", "run", "--", "morsel-demo") == f"{tmp_path}\n"
