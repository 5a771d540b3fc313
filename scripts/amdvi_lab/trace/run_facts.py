# SPDX-License-Identifier: GPL-2.0-or-later
"""What a trace says of its run as a whole: what was not checked, and which other traces it has.

The model records some of this. The harness adds the rest when the run is over, along with the
kernel's own reports, so that `trace check` can come to the same result as `run`.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from amdvi_lab.trace import layout
from amdvi_lab.trace.file import MALFORMED, DamagedRecord, expect
from amdvi_lab.trace.layout import SIZE, Kind
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.records import Finding

FIRST_IOMMU = "iommu0"  # its id, if the machine has several
# The number of every finding that the harness adds. The checker never reaches it, and findings can
# share a number if they have no repeats.
HARNESS_FINDING = layout.FIRST_WARNING - 1


@dataclass(frozen=True)
class RunFacts:
    unchecked: list[str] = field(default_factory=list)
    other_iommus: list[str] = field(default_factory=list)  # their ids


def read(trace: Trace) -> RunFacts:
    facts = RunFacts()
    lists = {"unchecked": facts.unchecked, "iommu": facts.other_iommus}
    for offset, rows, _ in trace.chunks():
        for place in np.flatnonzero(rows["kind"] == Kind.RUN).tolist():
            at, size = offset + place * SIZE, int(rows["word3"][place])
            try:
                ((name, text),) = json.loads(trace.file.payload(at, size)).items()
                lists[name].append(expect(str, text))
            except (*MALFORMED, DamagedRecord):
                facts.unchecked.append(f"something whose description is damaged, at byte {at}")
    return facts


def other_traces(trace: Trace, facts: RunFacts) -> list[Path]:
    """The paths of the traces of the machine's other IOMMUs, whether or not they still exist."""

    def path_of(iommu: str) -> Path:
        return Path(f"{trace.path}.{iommu}")

    if facts.other_iommus or trace.header.iommu != FIRST_IOMMU:
        return [*map(path_of, facts.other_iommus)]
    # Without the harness's list, we know only that there was a second.
    further = takewhile(Path.exists, (path_of(f"iommu{number}") for number in count(2)))
    return [path_of("iommu1"), *further]


def encode(facts: RunFacts, findings: Iterable[Finding], time_ns: int) -> bytes:
    def record(kind: Kind, values: Mapping[str, object], number: int = 0) -> bytes:
        return layout.encode(kind, json.dumps(values).encode(), time=time_ns, word0=number)

    records = [record(Kind.RUN, {"unchecked": text}) for text in facts.unchecked]
    records += [record(Kind.RUN, {"iommu": iommu}) for iommu in facts.other_iommus]
    for finding in findings:
        values = {"rule": finding.rule, "title": finding.title, **(finding.details or {})}
        records.append(record(Kind.FINDING, values, HARNESS_FINDING))
    return b"".join(records)
