# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab bench mutants`: how many generated bugs in Linux the checker finds and names.

A mutant is one small change to Linux's source. `flushes.py`, `updates.py` and `conditions.py` have
the operators that make them. `generator.py` puts each behind a switch, and `kernel.py` builds one
kernel that has them all, of which at most one is on. `trial.py` runs the steps of `load.py` with
each, and `score.py` sums up the outcomes.

Outcomes are saved in the cache, and are used again only while `resume.key_for` is the same.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from amdvi_lab import build
from amdvi_lab.bench.mutants import kernel, score, trial
from amdvi_lab.bench.mutants.generator import Mutant
from amdvi_lab.bench.mutants.score import tables
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.resume import key_for, remembered
from amdvi_lab.bench.rows import Row, select
from amdvi_lab.build.recipe import derived
from amdvi_lab.errors import UsageError
from amdvi_lab.text.messages import say

__all__ = ["measure", "plots", "tables"]

QUICK_MUTANTS = 12


def choose(mutants: Sequence[Mutant], patterns: Sequence[str]) -> list[Mutant]:
    """The mutants that match, sorted by their names' hashes so that any prefix is a fair sample."""
    for pattern in patterns:
        if not any(fnmatchcase(mutant.name, pattern) for mutant in mutants):
            raise UsageError(
                f"--only: no mutant's name, FUNCTION/CALLEE/OPERATOR, matches '{pattern}'"
            )
    chosen = (m for m in mutants if any(fnmatchcase(m.name, p) for p in patterns or ["*"]))
    return sorted(chosen, key=lambda mutant: hashlib.sha256(mutant.name.encode()).digest())


def _folder_of_outcomes(image: Path) -> Path:
    built = [image, build.artifact("qemu"), build.artifact("initrd")]
    return derived("mutant-outcomes", key_for(built), lambda _: None)


def measure(place: Place) -> list[Row]:
    mutants, rewritten = kernel.mutate()
    chosen = choose(mutants, place.only)
    bench = trial.Bench(mutants, kernel.build(rewritten), place.cancel)
    folder = _folder_of_outcomes(bench.kernel)
    survey = remembered(folder / "survey.json", lambda: [*bench.survey()])

    explanations, rows = score.read_explanations(), {}
    wanted = chosen[: place.sample or (QUICK_MUTANTS if place.quick else None)]
    for count, mutant in enumerate(chosen, 1):
        row = {"kind": "mutant", "mutant": mutant.name, "operator": mutant.operator}
        row |= {"place": f"{mutant.file}:{mutant.line}", "outcome": "not run"}
        if count <= len(wanted):
            row |= remembered(
                folder / f"{mutant.number}.json", partial(bench.judge, mutant, survey)
            )
            row = score.explain(row, explanations)
            say(f"mutants: {count} of {len(wanted)}: {mutant.name}: {row['outcome']}")
        rows[mutant.number] = row

    unmutated = [
        {"kind": "unmutated", "step": "{rig}/{step}".format(**step), "findings": step["findings"]}
        for step in survey
    ]
    in_order = [rows[number] for number in sorted(rows)]
    return [*in_order, *unmutated, {"kind": "total"} | score.totals(in_order)]


def plots(rows: list[Row]) -> Iterator[Plot]:
    counts = Counter(row["outcome"] for row in select(rows, kind="mutant"))
    outcomes = {outcome: counts[outcome] for outcome in score.OUTCOMES}
    yield Bars("mutants", "What became of the generated bugs", "mutants", outcomes)
