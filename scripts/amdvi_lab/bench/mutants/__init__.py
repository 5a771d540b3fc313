# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab bench mutants`: how many generated bugs in Linux the checker finds and names.

A mutant is one flush or wait that is removed, moved or given a wrong argument. `generator.py` makes
them, and `kernel.py` builds one kernel that has them all, of which at most one is switched on.
`trial.py` runs the scripts of `load.py` with each, and `score.py` sums up the outcomes.

Outcomes are saved in the cache, and are used again only while `outcomes_key` is the same.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from amdvi_lab import build
from amdvi_lab.bench.mutants import kernel, score, trial
from amdvi_lab.bench.mutants.generator import Mutant
from amdvi_lab.bench.mutants.score import tables
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row, select
from amdvi_lab.build.recipe import derived
from amdvi_lab.build.sources import sha256_of
from amdvi_lab.errors import UsageError
from amdvi_lab.paths import PACKAGE, files_below, write_if_changed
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


def outcomes_key(built: Sequence[Path], package: Path = PACKAGE) -> bytes:
    """Covers all that can change an outcome: the builds, the harness and its libraries.

    The whole harness counts, since a list of the modules that matter would go out of date. Only
    survivors.toml is left out, because it is applied to outcomes after they have been saved. The
    path of each build is a hash of its sources.
    """
    ignored = {"__pycache__", "sources", score.SURVIVORS.name}
    names = (path.relative_to(package) for path in files_below(package))
    own = {str(name): sha256_of(package / name) for name in names if ignored.isdisjoint(name.parts)}
    libraries = sorted({f"{each.name} {each.version}" for each in metadata.distributions()})
    return repr((built, own, libraries)).encode()


def _folder_of_outcomes(image: Path) -> Path:
    built = [image, build.artifact("qemu"), build.artifact("initrd")]
    return derived("mutant-outcomes", outcomes_key(built), lambda _: None)


def remembered(path: Path, work: Callable[[], object]) -> Any:
    """The result of `work`, saved as JSON at `path`, so that an interrupted run can resume."""
    if not path.exists():
        write_if_changed(path, json.dumps(work(), indent=1).encode())
    return json.loads(path.read_text())


def measure(place: Place) -> list[Row]:
    mutants, rewritten = kernel.mutate()
    chosen = choose(mutants, place.only)
    bench = trial.Bench(mutants, kernel.build(rewritten), place.cancel)
    folder = _folder_of_outcomes(bench.kernel)
    survey = remembered(folder / "survey.json", lambda: [*bench.survey()])

    explanations, rows = score.read_explanations(), {}
    wanted = chosen[:QUICK_MUTANTS] if place.quick else chosen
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
