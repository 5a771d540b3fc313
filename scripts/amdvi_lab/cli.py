# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line. Each command imports what it needs, so that `run` starts quickly."""

import argparse
import math
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from amdvi_lab import build
from amdvi_lab.errors import Interrupted, LabError, UsageError
from amdvi_lab.messages import say
from amdvi_lab.trace import selection
from amdvi_lab.vm.config import IOMMU_DEVICES

Options = argparse.Namespace
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
TREES = {"qemu": build.qemu.TREE, "kernel": build.kernel.TREE}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in a script would break when an option is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds")


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def _build(options: Options) -> int:
    unknown = set(options.what) - set(build.RECIPES)
    if unknown:
        raise UsageError(f"cannot build '{unknown.pop()}': choose from {', '.join(build.RECIPES)}")
    for name in options.what or ("qemu", "kernel", "image"):
        if build.RECIPES[name].is_built():
            say(f"{name}: up to date")
        build.RECIPES[name].ensure()
    return 0


def _print_path(options: Options) -> int:
    print(build.artifact(options.what))
    return 0


def _doctor(_: Options) -> int:
    from amdvi_lab.doctor import diagnose

    return diagnose()


def _patches(options: Options) -> int:
    from amdvi_lab.build import series

    action = series.check_out if options.action == "edit" else series.refresh
    action(TREES[options.tree], options.directory)
    return 0


def _run(options: Options) -> int:
    from amdvi_lab import run
    from amdvi_lab.vm import VmConfig

    config = VmConfig(
        iommu=options.iommu,
        profile=options.profile,
        properties=options.set,
        kernel=options.kernel,
        modules=options.modules,
        append=" ".join(options.append),
        cpus=options.cpus,
        memory=options.memory,
        share=options.share,
        trace=options.trace,
        icount=options.icount,
        accel=options.accel,
        gdb_port=run.free_gdb_port() if options.gdb else None,
        vfio_user=options.vfio_user,
        vfio_user_accel=options.vfio_user_accel,
        qemu_args=options.qemu_arg,
    )
    if options.dry_run:
        run.print_command_line(config)
        return 0
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    return run.run(config, command, options.timeout)


def _selection(options: Options) -> selection.Selection:
    return selection.Selection(
        devices=[selection.parse_device(text) for text in options.device],
        domains=[selection.parse_number(text, 16) for text in options.domain],
        ranges=[selection.parse_range(text) for text in options.range],
        kinds=options.kind,
    )


def _trace_show(options: Options) -> int:
    from amdvi_lab.trace.commands import show

    show(options.file, _selection(options), follow=options.follow)
    return 0


def _trace_export(options: Options) -> int:
    from amdvi_lab.trace.commands import export

    export(options.file, _selection(options), options.format, options.output)
    return 0


def _bench(options: Options) -> int:
    from amdvi_lab.bench import translate

    translate.main(quick=options.quick, as_json=options.json)
    return 0


def _add_run_options(parser: Parser) -> None:
    parser.usage = "%(prog)s [OPTIONS] [-- CMD ARG...]"
    add = parser.add_argument

    def repeatable(name: str, metavar: str, text: str, kind: Callable[[str], object] = str) -> None:
        add(name, action="append", default=[], type=kind, metavar=metavar, help=text)

    add("--iommu", choices=IOMMU_DEVICES, default="shared", help="default: shared, our model")
    add("--profile", metavar="NAME", help="the model's features: cezanne (default) or full")
    repeatable("--set", "PROPERTY=VALUE", "set a property of the IOMMU")
    add("--kernel", type=_path, metavar="FILE", help="boot this bzImage or vmlinux")
    add("--modules", type=_path, metavar="DIR", help="that kernel's lib/modules/VERSION")
    repeatable("--append", "TEXT", "add to the kernel's command line")
    add("--cpus", type=int, metavar="N", help="default: 2, or 1 with --icount")
    add("--memory", default="1G", metavar="SIZE", help="default: 1G")
    add("--share", type=_path, metavar="DIR", help="mount DIR read-write at /share")
    add("--trace", type=_path, metavar="FILE", help="record commands and faults")
    add("--icount", action="store_true", help="make time count instructions, repeatably")
    add("--accel", choices=("tcg", "kvm"), default="tcg", help="default: tcg")
    add("--gdb", action="store_true", help="wait for gdb before the first instruction")
    add("--timeout", type=_seconds, metavar="SECONDS", help="for boot and command; exits 124")
    repeatable("--vfio-user", "SOCKET", "attach the vfio-user server that listens there", _path)
    add("--vfio-user-accel", action="store_true", help="attach our vfio-user accelerator")
    repeatable("--qemu-arg", "ARG", "pass one argument to QEMU; write --qemu-arg=ARG")
    add("--dry-run", action="store_true", help="print the QEMU command line, and stop")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _add_trace_options(parser: Parser) -> None:
    parser.add_argument("file", type=_path, metavar="FILE")
    filters = parser.add_argument_group("filters, each of which may be repeated")
    add = partial(filters.add_argument, action="append", default=[])
    add("--device", metavar="BUS:SLOT.FUNCTION")
    add("--domain", metavar="ID")
    add("--range", metavar="FIRST[-LAST]", help="addresses that a record must overlap")
    add("--kind", choices=selection.KINDS)


def make_parser() -> Parser:
    parser = Parser(prog="amdvi-lab", description="A Linux guest on an exact AMD IOMMU model.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, handler: Callable[[Options], int] | None, text: str, parent: Any = commands
    ) -> Parser:
        subparser: Parser = parent.add_parser(name, help=text, description=text)
        subparser.set_defaults(handler=handler)
        return subparser

    sub = command("build", _build, "fetch, patch and build into the cache")
    sub.add_argument("what", nargs="*", metavar="|".join(build.RECIPES))

    _add_run_options(command("run", _run, "boot the guest, for a shell or for one command"))

    sub = command("path", _print_path, "print an artifact's path, building it if need be")
    sub.add_argument("what", choices=build.ARTIFACTS)

    traces = command("trace", None, "read a trace").add_subparsers(required=True, metavar="ACTION")
    sub = command("show", _trace_show, "print a trace, a line for each record", traces)
    sub.add_argument("--follow", action="store_true", help="go on until the VM ends")
    _add_trace_options(sub)
    sub = command("export", _trace_export, "write a trace for other tools", traces)
    sub.add_argument("--format", choices=("jsonl", "csv", "perfetto"), default="jsonl")
    sub.add_argument("-o", "--output", type=_path, metavar="OUT", help="default: standard output")
    _add_trace_options(sub)

    sub = command("bench", _bench, "measure")
    sub.add_argument("name", choices=["translate"])
    sub.add_argument("--quick", action="store_true", help="fewer rounds, noisier figures")
    sub.add_argument("--json", action="store_true", help="print rows as JSON")

    command("doctor", _doctor, "say what this host lacks")

    sub = command("patches", _patches, "turn a series into git commits in DIR, or back into files")
    sub.add_argument("action", choices=("edit", "refresh"))
    sub.add_argument("tree", choices=TREES)
    sub.add_argument("directory", type=_path, metavar="DIR")
    return parser


def _interrupt(signal_number: int, _: object) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise Interrupted(signal_number)


def _occupy_closed_streams() -> None:
    """Or the next file that we open would be taken for one of them."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)


def main(argv: Sequence[str] | None = None) -> int:
    _occupy_closed_streams()
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)

    try:
        options = make_parser().parse_args(argv)
        status = int(options.handler(options))
        if sys.stdout:
            sys.stdout.flush()
    except LabError as error:
        say(str(error))
        return error.status
    except Interrupted as error:
        name = signal.Signals(error.signal_number).name
        say(f"interrupted by {'Ctrl-C' if name == 'SIGINT' else name}\n{error.detail}".rstrip())
        return 128 + error.signal_number
    except BrokenPipeError:
        # As if killed by the signal, and without Python's complaint when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 128 + signal.SIGPIPE
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"{where}{error.strerror or error}")
        return LabError.status
    return status
