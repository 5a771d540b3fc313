# SPDX-License-Identifier: GPL-2.0-or-later
"""From outcomes to the score."""

import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.bench.rows import Row, distinct, select
from amdvi_lab.text.tables import Table

SURVIVORS = Path(__file__).with_name("survivors.toml")
OUTCOMES = "named", "caught", "missed", "harmless", "unreached", "not run"


@dataclass(frozen=True)
class Explanation:
    is_harmless: bool  # False if it is a bug that the checker is known to miss
    reason: str


def read_explanations(path: Path = SURVIVORS) -> dict[str, Explanation]:
    """The explanations in survivors.toml, by the mutant's name."""
    groups = tomllib.loads(path.read_text())
    return {
        name: Explanation(kind == "harmless", " ".join(group["reason"].split()))
        for kind in ("harmless", "blind-spot")
        for group in groups.get(kind, ())
        for name in group["mutants"]
    }


def explain(row: Row, explanations: Mapping[str, Explanation]) -> Row:
    """A survivor is missed, unless it is listed as harmless and no step failed."""
    if row["outcome"] != "survived":
        return row
    explanation = explanations.get(row["mutant"])
    is_harmless = explanation and explanation.is_harmless and "ending" not in row
    reason = explanation.reason if explanation else None
    return row | {"outcome": "harmless" if is_harmless else "missed", "reason": reason}


def totals(rows: Sequence[Row]) -> Row:
    """`reached` includes the harmless mutants, and `bugs` does not. `caught` includes `named`."""
    counts = Counter(row["outcome"] for row in rows)
    caught = counts["named"] + counts["caught"]
    bugs = caught + counts["missed"]
    return {
        "mutants": len(rows),
        "reached": bugs + counts["harmless"],
        "bugs": bugs,
        **{outcome.replace(" ", "_"): counts[outcome] for outcome in OUTCOMES},
        "caught": caught,
        "in_summary": sum(row.get("in_summary", 0) for row in rows),
        "step_failed": sum(row["outcome"] == "missed" and "ending" in row for row in rows),
    }


HEADING = (
    *("mutants", "not run", "reached", "caught", "named", "in the summary"),
    *("only a step failed", "harmless"),
)


def _summary(label: str, rows: Sequence[Row]) -> list[object]:
    total = totals(rows)

    def share(name: str, whole: str) -> str:
        # Rounded down, so that 100% is all.
        return f"{total[name]} ({100 * total[name] // total[whole]}%)" if total[whole] else "0"

    shares = share("caught", "reached"), share("named", "caught"), share("in_summary", "caught")
    counts = total["mutants"], total["not_run"], total["reached"]
    return [label, *counts, *shares, total["step_failed"], total["harmless"]]


def _remark(row: Row) -> str:
    if "step" in row:
        return f"{row['rule']} in {row['step']}"
    if row["outcome"] == "missed":
        return (
            "a step failed" if "ending" in row else "blind spot" if row["reason"] else "unexplained"
        )
    return ""


def tables(rows: list[Row]) -> Iterator[Table]:
    mutants = select(rows, kind="mutant")
    lines = [(row["mutant"], row["outcome"], _remark(row)) for row in mutants]
    yield Table(("Mutant", "outcome", ""), [line for line in lines if line[1] != "not run"])

    operators = distinct(mutants, "operator")
    by_operator = [_summary(name, select(mutants, operator=name)) for name in operators]
    in_exercise = _summary("all that exercise reaches", select(mutants, in_exercise=True))
    yield Table(("Operator", *HEADING), [*by_operator, _summary("all", mutants), in_exercise])

    unmutated = select(rows, kind="unmutated")
    found = [(row["step"], len(row["findings"])) for row in unmutated if row["findings"]]
    all_steps = f"all {len(unmutated)} steps", sum(count for _, count in found)
    yield Table(("With no mutant", "findings"), [*found, all_steps])
