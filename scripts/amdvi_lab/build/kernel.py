# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's Linux, with morsels."""

import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from amdvi_lab.build import debian
from amdvi_lab.build.job import Job, parallelism
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.build.sources import Upstream
from amdvi_lab.build.tree import Tree
from amdvi_lab.errors import LabError
from amdvi_lab.paths import CHECKOUT, files_below, write_if_changed

HOME = CHECKOUT / "guest-kernel"
CONFIG_LINE = re.compile(r"(?m)^(?:(CONFIG_\w+)=(.*)|# (CONFIG_\w+) is not set)$")

# A command that was killed wrote its output about when the last of the others did.
SUSPECT_SECONDS = 30

# The kernel should not say who built it, where or when.
ENVIRONMENT = {
    "ARCH": "x86_64",
    "KBUILD_BUILD_USER": "builder",
    "KBUILD_BUILD_HOST": "amdvi-lab",
    "KBUILD_BUILD_TIMESTAMP": "2020-01-01",
    "KBUILD_BUILD_VERSION": "1",
}


def _version(makefile: str) -> str:
    return ".".join(re.findall(r"(?m)^(?:VERSION|PATCHLEVEL|SUBLEVEL) = (\d+)$", makefile))


UPSTREAM = Upstream(
    name="linux",
    series="6.12",
    tested="6.12.122",
    release_site="https://cdn.kernel.org/pub/linux/kernel/v6.x",
    release_file="linux-{}.tar.xz",
    checksum_file="sha256sums.asc",
    version_file="Makefile",
    parse_version=_version,
    from_debian=debian.fetch_linux,
)


def _overlay() -> dict[str, Path]:
    return {str(path.relative_to(HOME / "src")): path for path in files_below(HOME / "src")}


def _settings(config: str) -> dict[str, str]:
    return {name or unset: value or "n" for name, value, unset in CONFIG_LINE.findall(config)}


def unhonoured(fragment: str, config: str) -> list[str]:
    """Kconfig drops, without a word, a line whose dependencies are not met."""
    actual = _settings(config)
    return [name for name, value in _settings(fragment).items() if actual.get(name, "n") != value]


def discard_last_outputs(build: Path) -> None:
    """Make would take a killed compiler's truncated output for up to date."""
    times = {path: path.stat().st_mtime for path in build.rglob("*") if path.is_file()}
    newest = max(times.values(), default=0)
    for path, modified in times.items():
        if modified > newest - SUSPECT_SECONDS and not path.is_symlink():
            path.unlink()


def _configure(job: Job, make: list[str], source: Path, build: Path, fragments: list[Path]) -> None:
    fragment = "".join(path.read_text() for path in fragments)
    # In a file of its own: passing through tinyconfig would make the build start over.
    tiny = build / "tiny.config"
    if not tiny.exists():
        env = ENVIRONMENT | {"KCONFIG_CONFIG": "tiny.partial"}
        job.run("starting from tinyconfig", *make, "tinyconfig", cwd=source, env=env)
        (build / "tiny.partial").rename(tiny)

    # Ours last: of a choice's members, the last that is set wins.
    ours = _settings(fragment)
    wanted = {k: v for k, v in _settings(tiny.read_text()).items() if k not in ours} | ours
    lines = (f"{k}={v}\n" if v != "n" else f"# {k} is not set\n" for k, v in wanted.items())
    (build / "wanted.config").write_text("".join(lines))
    env = ENVIRONMENT | {"KCONFIG_CONFIG": "wanted.config"}
    job.run("configuring", *make, "olddefconfig", cwd=source, env=env)

    config = (build / "wanted.config").read_text()
    if dropped := unhonoured(fragment, config):
        raise LabError(f"Kconfig does not honour {', '.join(dropped)} in {HOME / 'config'}")
    write_if_changed(build / ".config", config.encode())


def _build(tree: Tree, fragments: list[Path], job: Job, output: Path) -> None:
    source = tree.prepare()
    build = tree.home() / "build"
    make = ["make", f"O={build}", f"-j{parallelism()}"]
    build.mkdir(exist_ok=True)

    unfinished = tree.home() / "unfinished"
    if unfinished.exists():
        discard_last_outputs(build)
    unfinished.touch()
    try:
        _configure(job, make, source, build, fragments)
        job.run("compiling", *make, "bzImage", cwd=source, env=ENVIRONMENT)
    except LabError:
        if not job.was_killed:
            unfinished.unlink()
        raise
    unfinished.unlink()

    shutil.copy(build / "vmlinux", output / "vmlinux")
    shutil.copy(build / "arch/x86/boot/bzImage", output / "bzImage")
    shutil.copy(build / ".config", output / "config")
    job.run("stripping", "strip", "-o", "kernel", "vmlinux", cwd=output)


def _recipe(name: str, tree: Tree, *configs: str) -> Recipe:
    fragments = [HOME / f"config/{config}.config" for config in configs]

    def inputs() -> list[Path]:
        return [Path(__file__).resolve(), *fragments, *tree.inputs()]

    return Recipe(name, UPSTREAM, inputs, partial(_build, tree, fragments))


TREE = Tree(UPSTREAM, HOME / "patches", _overlay)
RECIPE = _recipe("kernel", TREE, "base")
DEBUG = _recipe("debug-kernel", replace(TREE, variant="debug"), "base", "debug")

# For tests alone
UNPATCHED_TREE = replace(TREE, variant="unpatched", is_patched=False, overlay=dict)
UNPATCHED = _recipe("unpatched-kernel", UNPATCHED_TREE, "base", "without-ours")
SWITCHED_OFF = _recipe("switched-off-kernel", replace(TREE, variant="off"), "base", "without-ours")
