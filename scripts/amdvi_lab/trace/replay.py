# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace replay`: a full trace, through caches of other sizes and policies."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from amdvi_lab import output
from amdvi_lab.build import core
from amdvi_lab.errors import UsageError
from amdvi_lab.text.tables import Table
from amdvi_lab.trace.file import Geometry, TraceError
from amdvi_lab.trace.layout import Kind
from amdvi_lab.trace.reader import Trace

CACHES = ("iotlb", "pde", "gcr3")  # in the order of the engine's arguments
USUAL_SIZES = tuple(1 << order for order in range(2, 14))
MAX_ENTRIES = 1 << 22
BAR_WIDTH = 40


@dataclass(frozen=True)
class Outcome:
    cache: str
    geometry: Geometry
    as_recorded: bool
    hits: int
    misses: int
    evictions: int

    @property
    def miss_rate(self) -> float:
        return self.misses / (self.hits + self.misses or 1)


def geometries(sizes: Sequence[int], ways: int, policies: Sequence[str]) -> list[Geometry]:
    sizes = sizes or [size for size in USUAL_SIZES if size % (ways or 1) == 0]
    if not sizes:
        raise UsageError(f"--ways {ways} needs --entries")
    for size in sizes:
        if size > MAX_ENTRIES or size % (ways or 1):
            raise UsageError(f"--entries must be at most {MAX_ENTRIES}, and a multiple of --ways")
    return [Geometry(size, ways, policy) for policy in policies for size in sorted(set(sizes))]


def _feed(trace: Trace, engine: "subprocess.Popen[bytes]") -> None:
    assert engine.stdin
    # If the replay program exits early, its output has the reason.
    with suppress(BrokenPipeError), engine.stdin:
        for _, rows, _ in trace.chunks():
            if (rows["kind"] == Kind.RESTORE).any():
                raise TraceError(
                    f"cannot replay {trace.path}: its machine was restored with warm caches"
                )
            engine.stdin.write(rows.tobytes())


def replay(trace: Trace, cache: str = "iotlb", others: Sequence[Geometry] = ()) -> list[Outcome]:
    """Replays with `cache` as recorded, and then with each other geometry of that one cache."""
    header = trace.header
    if header.filtered:
        raise TraceError(f"cannot replay {trace.path}: it was recorded with a filter")
    if not header.translations:
        raise TraceError(
            f"cannot replay {trace.path}: it was recorded without --trace-translations"
        )

    shapes = [header.caches[cache], *others]
    argv = [str(core.TOOLS.ensure() / "replay-trace"), str(header.seed)]
    for shape in shapes:
        caches = header.caches | {cache: shape}
        argv += [str(value) for name in CACHES for value in astuple(caches[name])]

    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as engine:
        _feed(trace, engine)
        assert engine.stdout
        lines = engine.stdout.read().decode().splitlines()
    if engine.returncode:
        raise TraceError(f"cannot replay {trace.path}: {' '.join(lines) or 'the engine died'}")

    first = 3 * CACHES.index(cache)
    return [
        Outcome(cache, shape, index == 0, *map(int, line.split()[first : first + 3]))
        for index, (shape, line) in enumerate(zip(shapes, lines, strict=True))
    ]


def table(outcomes: Sequence[Outcome]) -> Table:
    rows = [
        (
            f"{o.geometry.entries}{', as recorded' if o.as_recorded else ''}",
            *(o.geometry.ways or "all", o.geometry.replacement, o.hits, o.misses),
            f"{o.miss_rate:.1%}",
            ("#" * round(o.miss_rate * BAR_WIDTH)).ljust(BAR_WIDTH),
        )
        for o in outcomes
    ]
    title = f"Entries of the {outcomes[0].cache} cache"
    return Table((title, "ways", "policy", "hits", "misses", "miss rate", ""), rows)


def plot(outcomes: Sequence[Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    recorded, *others = outcomes
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for policy in dict.fromkeys(outcome.geometry.replacement for outcome in others):
        line = [outcome for outcome in others if outcome.geometry.replacement == policy]
        sizes = [outcome.geometry.entries for outcome in line]
        axes.plot(sizes, [100 * outcome.miss_rate for outcome in line], marker="o", label=policy)
    label = f"as recorded, with {recorded.geometry.entries} entries"
    axes.axhline(100 * recorded.miss_rate, color="grey", linestyle=":", label=label)

    axes.set_xscale("symlog", base=2, linthresh=1)
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.set(xlabel=f"{recorded.cache} entries", ylabel="miss rate, %", ylim=(0, None))
    axes.legend()
    with output.writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
