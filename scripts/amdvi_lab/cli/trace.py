# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace`. What its actions do is in trace_actions.py."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

from amdvi_lab.cli.parser import Commands
from amdvi_lab.selection import Selection, add_filters, parse_number, read_filters
from amdvi_lab.vm.config import OPTIONS
from amdvi_lab.vm.options import path


def _count(text: str) -> int:
    return parse_number(text, 32)


def _address(text: str) -> int:
    """Also takes the forms in Linux's log: address=0x1000, or 0x0000000000001000."""
    digits = text.strip().lower().removeprefix("address=").removeprefix("0x")
    return parse_number(f"0x{digits}", 64)


def _counts(text: str) -> list[int]:
    return [_count(item.strip()) for item in text.split(",")]


def add(commands: Commands) -> None:
    actions = Commands(commands.add("trace", None, "read a trace"), "ACTION")

    def action(name: str, text: str) -> Callable[..., object]:
        parser = actions.add(name, partial(_act, name), text)
        parser.set_defaults(vmlinux=None)
        parser.add_argument("file", type=path, metavar="FILE")
        if name in ("stats", "check", "replay"):
            parser.add_argument("--json", action="store_true")
        if name in ("check", "report"):
            fields = ["fail_on", "warn", "suppressions", "allow_unchecked"]
            for field in fields + ["full_findings"] * (name == "check"):
                OPTIONS[field].add_to(parser)
        if name != "replay":
            parser.add_argument("--vmlinux", type=path, help="for symbols that the trace lacks")
            add_filters(parser, "--", "filters of the trace")
        return parser.add_argument

    option = action("show", "print a trace, a line for each record")
    option("--follow", action="store_true", help="go on until the VM ends")
    option("--stacks", action="store_true", help="print each whole kernel stack")

    action("stats", "sum up invalidations, hit rates and exposure windows")
    action("check", "print the findings of a run with --check; exits 123 or 122")

    option = action("why", "tell the history of each fault's address, or of one address")
    option("address", nargs="?", type=_address, metavar="ADDRESS", help="hexadecimal")

    option = action("export", "write a trace for other tools")
    option("--format", choices=("jsonl", "csv", "parquet", "perfetto"), default="jsonl")
    option("-o", "--output", type=path, metavar="OUT", help="default: standard output")

    option = action("report", "write one HTML page with plots, findings and statistics")
    option("-o", "--output", type=path, metavar="OUT", help="default: FILE.html, or a pipe")

    option = action("replay", "run a trace of every translation through other caches")
    option("--cache", choices=("iotlb", "pde", "gcr3"), default="iotlb", help="the one to vary")
    option("--entries", type=_counts, action="extend", default=[], metavar="N,N...")
    option("--ways", type=_count, metavar="N", help="0 is fully associative; default: as recorded")
    option("--replacement", action="append", choices=("lru", "fifo", "random"), help="repeatable")
    option("--plot", type=path, metavar="OUT", help="miss rate against size, as .png, .svg or .pdf")


def _act(action: str, options: Namespace) -> int:
    from amdvi_lab.cli import trace_actions

    chosen = read_filters(options) if "kind" in options else Selection()
    return int(getattr(trace_actions, action)(options, chosen))
