# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's Linux, with morsels and DMA strategies."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from amdvi_lab.build import debian, kconfig, parts
from amdvi_lab.build.job import Job, parallelism
from amdvi_lab.build.parts import HOME
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.build.sources import Upstream
from amdvi_lab.build.tree import Tree
from amdvi_lab.errors import LabError
from amdvi_lab.paths import write_if_changed

CONFIG_LINE = re.compile(r"(?m)^(?:(CONFIG_\w+)=(.*)|# (CONFIG_\w+) is not set)$")

# When make is killed, any file written this shortly before the newest one may be incomplete.
SUSPECT_SECONDS = 30

# The kernel should not say who built it, where or when.
ENVIRONMENT = {
    "ARCH": "x86_64",
    "KBUILD_BUILD_USER": "builder",
    "KBUILD_BUILD_HOST": "amdvi-lab",
    "KBUILD_BUILD_TIMESTAMP": "2020-01-01",
    "KBUILD_BUILD_VERSION": "1",
}

# These shorten the build and change no instruction. gdb still has types, arguments and lines.
QUICK_CFLAGS = (
    "-gno-column-info",
    "-gno-variable-location-views",
    "-gno-statement-frontiers",
    "--param=ggc-min-heapsize=524288",  # KiB that GCC may use before it collects garbage
)


def _version(makefile: str) -> str:
    return ".".join(re.findall(r"(?m)^(?:VERSION|PATCHLEVEL|SUBLEVEL) = (\d+)$", makefile))


UPSTREAM = Upstream(
    name="linux",
    series=parts.LINUX_SERIES,
    tested="7.3.11",
    release_site="https://cdn.kernel.org/pub/linux/kernel/v7.x",
    release_file="linux-{}.tar.xz",
    checksum_file="sha256sums.asc",
    version_file="Makefile",
    parse_version=_version,
    from_debian=debian.fetch_linux,
)


def tree_with(names: Iterable[str], variant: str = "") -> Tree:
    """Linux with those parts of our series, and the parts that they need."""
    chosen = parts.choose(names)
    return Tree(
        UPSTREAM,
        parts.PATCHES,
        lambda: {name: path for part in chosen for name, path in part.overlay().items()},
        variant,
        parts=tuple(part.name for part in chosen if not part.subject),
        later_series=tuple((part.subject, part.patches) for part in chosen if part.subject),
    )


def _settings(config: str) -> dict[str, str]:
    return {name or unset: value or "n" for name, value, unset in CONFIG_LINE.findall(config)}


def unhonoured(fragment: str, config: str) -> list[str]:
    """The options of `fragment` that `config` lacks: Kconfig silently drops what it cannot set."""
    actual = _settings(config)
    return [name for name, value in _settings(fragment).items() if actual.get(name, "n") != value]


def check_required(options: kconfig.UserOptions, build: Path) -> None:
    if refused := unhonoured(options.required, (build / ".config").read_text()):
        raise LabError(
            f"--kconfig: Kconfig does not honour {', '.join(refused)};"
            " it does not exist, or depends on something that is off"
        )


def discard_last_outputs(build: Path) -> None:
    """Make would take a killed compiler's truncated output for up to date."""
    times = {path: path.stat().st_mtime for path in build.rglob("*") if path.is_file()}
    newest = max(times.values(), default=0)
    for path, modified in times.items():
        if modified > newest - SUSPECT_SECONDS and not path.is_symlink():
            path.unlink()


def fragment(*configs: str) -> str:
    return "".join((HOME / f"config/{config}.config").read_text() for config in configs)


def _starting_point(job: Job, make: list[str], source: Path, build: Path, start: str | Path) -> str:
    if isinstance(start, Path):
        # A distribution's config names files of signing keys, which we do not have.
        return re.sub(r"(?m)^(CONFIG_SYSTEM_\w+_KEYS)=.*", r'\1=""', start.read_text())

    # Not in .config: writing that, even for a moment, would make the build start over.
    path = build / ("tiny.config" if start == "tinyconfig" else start)
    if not path.exists():
        env = ENVIRONMENT | {"KCONFIG_CONFIG": "start.partial"}
        job.run(f"starting from {start}", *make, start, cwd=source, env=env)
        (build / "start.partial").rename(path)
    return path.read_text()


def configure(
    job: Job,
    make: list[str],
    source: Path,
    build: Path,
    wanted: str,
    start: str | Path = "tinyconfig",
) -> list[str]:
    """Writes .config: the fragment `wanted` over `start`, which is a make target or a config file.

    Returns the options that Kconfig did not honour.
    """
    # The wanted options go last, since the last member of a Kconfig choice that is set wins.
    ours = _settings(wanted)
    theirs = _settings(_starting_point(job, make, source, build, start))
    merged = {k: v for k, v in theirs.items() if k not in ours} | ours
    lines = (f"{k}={v}\n" if v != "n" else f"# {k} is not set\n" for k, v in merged.items())
    (build / "wanted.config").write_text("".join(lines))
    env = ENVIRONMENT | {"KCONFIG_CONFIG": "wanted.config"}
    job.run("configuring", *make, "olddefconfig", cwd=source, env=env)

    config = (build / "wanted.config").read_text()
    write_if_changed(build / ".config", config.encode())
    return unhonoured(wanted, config)


@dataclass(frozen=True)
class Variant:
    """One configuration of one tree. Hold the lock of its name to configure or compile it."""

    name: str
    tree: Tree
    configs: tuple[str, ...]
    start: str | Path = "tinyconfig"
    options: kconfig.UserOptions = kconfig.NONE  # a user's, which may undo those of `configs`

    def build_folder(self) -> Path:
        return self.tree.home() / "build"

    def configure(self, job: Job) -> list[str]:
        """Brings its source and its .config up to date. Returns the make command for it."""
        source, build = self.tree.prepare(), self.build_folder()
        make = ["make", "-C", str(source), f"O={build}", f"-j{parallelism()}"]
        make.append(f"KCFLAGS={' '.join(QUICK_CFLAGS)}")
        build.mkdir(exist_ok=True)
        wanted = fragment(*self.configs) + self.options.fragment
        dropped = configure(job, make, source, build, wanted, self.start)
        check_required(self.options, build)
        if dropped and not self.options:
            raise LabError(f"Kconfig does not honour {', '.join(dropped)} in {HOME / 'config'}")
        return make

    def compile(self, job: Job) -> list[str]:
        """Configures and builds it. Returns the make command, for further targets."""
        self.tree.unpacked()
        unfinished = self.tree.home() / "unfinished"
        if unfinished.exists():
            discard_last_outputs(self.build_folder())
        unfinished.touch()
        try:
            make = self.configure(job)
            job.run(
                "compiling", *make, "bzImage", "modules", cwd=self.build_folder(), env=ENVIRONMENT
            )
        except LabError:
            if not job.was_killed:
                unfinished.unlink()
            raise
        unfinished.unlink()
        return make

    def build(self, job: Job, output: Path) -> None:
        self.compile(job)
        build = self.build_folder()
        shutil.copy(build / "vmlinux", output / "vmlinux")
        shutil.copy(build / "arch/x86/boot/bzImage", output / "bzImage")
        shutil.copy(build / ".config", output / "config")
        if "CONFIG_MODULES=y" in (build / ".config").read_text():
            shutil.copy(build / "modules.builtin", output)
            for module in (build / "modules.order").read_text().split():
                shutil.copy((build / module).with_suffix(".ko"), output)
        job.run("stripping", "strip", "-o", "kernel", "vmlinux", cwd=output)

    def _inputs(self) -> list[Path]:
        fragments = [HOME / f"config/{config}.config" for config in self.configs]
        return [Path(__file__).resolve(), *fragments, *self.tree.inputs()]

    def recipe(self) -> Recipe:
        return Recipe(self.name, UPSTREAM, self._inputs, self.build)


TREE = tree_with(parts.NAMES)
USUAL = "base", *parts.configs(parts.NAMES)
BASE_VARIANT = Variant("kernel", TREE, USUAL)
DEBUG_VARIANT = Variant("debug-kernel", replace(TREE, variant="debug"), (*USUAL, "debug", "kunit"))
RECIPE = BASE_VARIANT.recipe()
DEBUG = DEBUG_VARIANT.recipe()

# The kernels that tests compare ours with
UNPATCHED_TREE = replace(TREE, variant="unpatched", is_patched=False, overlay=dict)
SWITCHED_OFF = Variant("switched-off-kernel", replace(TREE, variant="off"), ("base",)).recipe()
