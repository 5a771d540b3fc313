# SPDX-License-Identifier: GPL-2.0-or-later
"""Saved validations, and setting two sets of observations side by side."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from amdvi_lab import output, profile, stored
from amdvi_lab.errors import LabError
from amdvi_lab.hardware.experiments import FAILED, NOT_RUN, Observations, Outcome
from amdvi_lab.text.escaping import printable
from amdvi_lab.text.files import decode_text, read_file

FORMAT = 1
MAX_FILE_BYTES = 16 << 20
AGREES, DIFFERS = "agrees", "DIFFERS"

MACHINE = ("kernel", "cpu", "device")
# The fields of an outcome come in groups. One that has any of a group has all of it.
OUTCOME_GROUPS: tuple[dict[str, type], ...] = (
    {"event": str, "flags": str, "address": str},
    {"inferred_entries": int, "is_lower_bound": bool},
    {NOT_RUN: str},
    {FAILED: str},
)


def save(path: Path, sides: dict[str, Observations]) -> None:
    """The sides are "target" and, once it has run, "model"."""
    content: dict[str, object] = {"kind": "validation", "format": FORMAT}
    content |= {
        name: vars(side) | {"profile": side.profile.as_json()} for name, side in sides.items()
    }
    output.write_text(path, json.dumps(content, indent=1) + "\n")


def _check_outcome(outcome: Outcome, where: str) -> None:
    wanted = {n: kind for g in OUTCOME_GROUPS if g.keys() & outcome for n, kind in g.items()}
    if not wanted or "event" in wanted:
        wanted["dma"] = str
    for name, kind in wanted.items():
        stored.field(outcome, name, kind, where)


def _side(content: dict[str, Any], side: str) -> Observations:
    machine, features, outcomes = (
        stored.field(content, name, dict, side) for name in ("machine", "profile", "outcomes")
    )
    # In our order, whichever the file has.
    machine = {n: stored.field(machine, n, str, f"{side}.machine") for n in (*MACHINE, *machine)}
    for name in outcomes:
        outcome = stored.field(outcomes, name, dict, f"{side}.outcomes")
        _check_outcome(outcome, f"{side}.outcomes.{printable(name)}")
    try:
        return Observations(machine, profile.from_json(features), outcomes)
    except ValueError as error:
        raise ValueError(f"in {side}.profile, {error}") from None


def load(path: Path) -> dict[str, Observations]:
    try:
        content = stored.parse(decode_text(read_file(path, MAX_FILE_BYTES)))
        if (version := stored.format_of(content, "validation")) != FORMAT:
            raise LabError(f"{path} has format {version}, and this version reads {FORMAT}")
        sides = ("target", "model") if "model" in content else ("target",)
        return {name: _side(stored.field(content, name, dict), name) for name in sides}
    except ValueError as error:
        raise LabError(f"{path} is not a saved validation: {error}") from None


def agreement(first: Outcome, second: Outcome) -> str:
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


def compare(sides: dict[str, Observations]) -> tuple[str, set[str]]:
    """A report on two sides, and which of the words of `agreement` occur in it."""
    (first_name, first), (second_name, second) = sides.items()
    lines = [
        f"{name}: {', '.join(side.machine.values())}, features {side.profile.features:#x}"
        for name, side in sides.items()
    ]
    words: Counter[str] = Counter()
    missing = {NOT_RUN: "its version had no such experiment"}
    for name in dict.fromkeys([*first.outcomes, *second.outcomes]):
        ours, theirs = first.outcomes.get(name, missing), second.outcomes.get(name, missing)
        words[word := agreement(ours, theirs)] += 1
        lines.append(f"{word:<8} {name:<35} {_in_words(ours) if ours == theirs else ''}".rstrip())
        if ours != theirs:
            lines += [
                f"{'':<11}{first_name}: {_in_words(ours)}",
                f"{'':<11}{second_name}: {_in_words(theirs)}",
            ]

    lines.append(", ".join(f"{word.lower()}: {count}" for word, count in words.items()))
    return "\n".join(map(printable, lines)), set(words)
