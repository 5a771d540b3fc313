# SPDX-License-Identifier: GPL-2.0-or-later
"""Saved validations, and setting two sets of observations side by side."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from amdvi_lab import profile
from amdvi_lab.errors import LabError
from amdvi_lab.hardware.experiments import FAILED, NOT_RUN, Observations, Outcome
from amdvi_lab.paths import write_if_changed

FORMAT = 1
AGREES, DIFFERS = "agrees", "DIFFERS"


def save(path: Path, sides: dict[str, Observations]) -> None:
    """The sides are "target" and, once it has run, "model"."""
    content: dict[str, object] = {"kind": "validation", "format": FORMAT}
    content |= {
        name: vars(side) | {"profile": side.profile.as_json()} for name, side in sides.items()
    }
    write_if_changed(path, (json.dumps(content, indent=1) + "\n").encode())


def _side(content: Any) -> Observations:
    outcomes = {name: dict(outcome) for name, outcome in content["outcomes"].items()}
    return Observations(dict(content["machine"]), profile.from_json(content["profile"]), outcomes)


def load(path: Path) -> dict[str, Observations]:
    try:
        content = json.loads(profile.decode_text(path.read_bytes()))
        if content["kind"] != "validation":
            raise ValueError
        if content["format"] != FORMAT:
            raise LabError(
                f"{path} has format {content['format']}, and this version reads {FORMAT}"
            )
        return {
            name: _side(content[name]) for name in ("target", "model")[: 1 + ("model" in content)]
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise LabError(f"{path} is not a saved validation") from None


def verdict(first: Outcome, second: Outcome) -> str:
    if FAILED in first or FAILED in second:
        return FAILED.upper()
    if NOT_RUN in first or NOT_RUN in second:
        return NOT_RUN
    return AGREES if first == second else DIFFERS


def _in_words(outcome: Outcome) -> str:
    if "inferred_entries" in outcome:
        return f"{outcome['inferred_entries']} entries{' or more' * outcome['is_lower_bound']}"
    if "event" in outcome:
        where = "" if outcome["address"] == "right" else ", at another address"
        return f"{outcome['dma']}; {outcome['event']} with flags {outcome['flags']}{where}"
    if outcome.get("dma") == "blocked":
        return "blocked; nothing logged"
    return "; ".join(
        f"{value}" if name == "dma" else f"{name}: {value}" for name, value in outcome.items()
    )


def compare(sides: dict[str, Observations]) -> tuple[str, bool]:
    """A report on two sides, and whether nothing differs or failed."""
    (first_name, first), (second_name, second) = sides.items()
    lines = [
        f"{name}: {', '.join(side.machine.values())}, features {side.profile.features:#x}"
        for name, side in sides.items()
    ]
    verdicts: Counter[str] = Counter()
    missing = {NOT_RUN: "its version had no such experiment"}
    for name in dict.fromkeys([*first.outcomes, *second.outcomes]):
        ours, theirs = first.outcomes.get(name, missing), second.outcomes.get(name, missing)
        verdicts[word := verdict(ours, theirs)] += 1
        lines.append(f"{word:<8} {name:<35} {_in_words(ours) if ours == theirs else ''}".rstrip())
        if ours != theirs:
            lines += [
                f"{'':<11}{first_name}: {_in_words(ours)}",
                f"{'':<11}{second_name}: {_in_words(theirs)}",
            ]

    lines.append(", ".join(f"{word.lower()}: {count}" for word, count in verdicts.items()))
    return "\n".join(lines), set(verdicts) <= {AGREES, NOT_RUN}
