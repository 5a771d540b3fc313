# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace stats`: sums over a trace of any size."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from amdvi_lab.guests.stacks import caller
from amdvi_lab.selection import KINDS
from amdvi_lab.trace import masks
from amdvi_lab.trace.layout import LOW_HALF, Kind, Mask, Rows, Words
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.records import Opcode

COUNTED_CACHES = ("iotlb", "pde", "dte", "gcr3")


@dataclass
class Group:
    count: int = 0
    dropped: int = 0  # entries
    dropped_nothing: int = 0  # commands

    def add(self, other: "Group") -> None:
        self.count += other.count
        self.dropped += other.dropped
        self.dropped_nothing += other.dropped_nothing


@dataclass
class Invalidations:
    total: Group
    by_opcode: dict[str, Group]
    by_size: dict[int, Group]  # of INVALIDATE_IOMMU_PAGES, in bytes
    by_caller: dict[str, Group]


@dataclass
class CacheUse:
    hits: int
    misses: int
    hit_rate: float | None
    evictions: int


@dataclass
class Spread:
    median_ns: int
    p99_ns: int
    max_ns: int


@dataclass
class Exposure:
    """A window lasts from an edit to the invalidation that drops what it made stale."""

    windows: int
    exact_windows: int  # of the rest, neither the store nor a marker was seen
    stale_entries: int
    stale_uses: int
    at_least: Spread | None
    at_most: Spread | None


@dataclass
class Checked:
    findings: int  # with repeats
    live_translations_dropped: int
    live_directories_dropped: int
    exposure: Exposure


@dataclass
class Stats:
    complete: bool
    duration_ns: int
    records: dict[str, int]
    filtered_out: int  # while recording
    invalidations: Invalidations
    faults: dict[str, int]
    # The whole machine's, whatever the filter. None if the trace ends before its counters.
    caches: dict[str, CacheUse] | None
    table_reads: int | None
    checked: Checked | None
    hidden_findings: int  # by the filter, with repeats


def _spread(pieces: list[Words]) -> Spread | None:
    times = np.concatenate(pieces)
    if not len(times):
        return None
    picks = np.quantile(times, [0.5, 0.99, 1], method="lower", overwrite_input=True)
    return Spread(*map(int, picks))


def _sum_halves(words: Words) -> NDArray[np.int64]:
    return np.array([(words & LOW_HALF).sum(), (words >> 32).sum()], np.int64)


def _no_times() -> list[Words]:
    return [np.zeros(0, np.uint64)]


@dataclass
class _Sums:
    records: Counter[str] = field(default_factory=Counter)
    faults: Counter[int] = field(default_factory=Counter)
    counters: Counter[int] = field(default_factory=Counter)
    # By stack, opcode and size, packed into one number
    commands: dict[int, Group] = field(default_factory=dict)
    latest_ns: int = 0
    hidden_findings: int = 0
    live: NDArray[np.int64] = field(default_factory=lambda: np.zeros(2, np.int64))
    stale: NDArray[np.int64] = field(default_factory=lambda: np.zeros(2, np.int64))
    exact_windows: int = 0
    at_least: list[Words] = field(default_factory=_no_times)
    at_most: list[Words] = field(default_factory=_no_times)

    def add(self, rows: Rows, chosen: Mask) -> None:
        kind = np.ascontiguousarray(rows["kind"])
        self.latest_ns = int(rows["time"].max(where=kind != Kind.PAYLOAD, initial=self.latest_ns))
        counters = rows[kind == Kind.COUNTER]
        for code in np.unique(counters["code"]).tolist():
            self.counters[code] += int(counters["word0"][counters["code"] == code].sum())

        of_kind = {name: chosen & masks.of_kind(rows, name) for name in KINDS}
        self.records.update({name: int(np.count_nonzero(mask)) for name, mask in of_kind.items()})
        self.hidden_findings += int(np.count_nonzero(~chosen & masks.of_kind(rows, "finding")))
        reasons, counts = np.unique(rows["word0"][of_kind["fault"]], return_counts=True)
        self.faults.update(dict(zip(reasons.tolist(), counts.tolist(), strict=True)))
        self._add_invalidations(rows[of_kind["invalidation"]])
        self._add_windows(rows[chosen & (kind == Kind.WINDOW)])

    def _add_invalidations(self, rows: Rows) -> None:
        dropped = (rows["word2"] & LOW_HALF) + (rows["word2"] >> 32) + (rows["word3"] & LOW_HALF)
        # What a device drops from its own cache is not known.
        in_vain = (dropped == 0) & (rows["code"] != Opcode.INVALIDATE_IOTLB_PAGES)
        packed = rows["word3"] >> 32 << 16 | rows["code"].astype(np.uint64) << 8 | rows["shift"]
        keys, groups = np.unique(packed, return_inverse=True)
        sums = (np.bincount(groups, weights).tolist() for weights in (None, dropped, in_vain))
        for key, *values in zip(keys.tolist(), *sums, strict=True):
            self.commands.setdefault(key, Group()).add(Group(*map(int, values)))

    def _add_windows(self, rows: Rows) -> None:
        self.live += _sum_halves(rows["word0"])
        self.stale += _sum_halves(rows["word1"])
        windows = rows[rows["word1"] > 0]
        self.exact_windows += int(np.count_nonzero(windows["word2"] == windows["word3"]))
        self.at_least.append(windows["word2"].copy())
        self.at_most.append(windows["word3"].copy())


def _invalidations(trace: Trace, commands: dict[int, Group]) -> Invalidations:
    result = Invalidations(Group(), {}, {}, {})
    for key, group in commands.items():
        opcode, name = Opcode(key >> 8 & 0xFF), caller(trace.index.stack(key >> 16)) or "unknown"
        result.total.add(group)
        result.by_opcode.setdefault(opcode.name, Group()).add(group)
        result.by_caller.setdefault(name, Group()).add(group)
        if opcode == Opcode.INVALIDATE_IOMMU_PAGES:
            result.by_size.setdefault(1 << (key & 0xFF), Group()).add(group)

    def busiest_first(groups: dict[str, Group]) -> dict[str, Group]:
        return dict(sorted(groups.items(), key=lambda item: (-item[1].count, item[0])))

    result.by_opcode, result.by_caller = map(busiest_first, (result.by_opcode, result.by_caller))
    result.by_size = dict(sorted(result.by_size.items()))
    return result


def _cache_use(counters: Counter[str], cache: str) -> CacheUse:
    hits, misses = counters[f"{cache}-hits"], counters[f"{cache}-misses"]
    rate = hits / (hits + misses) if hits + misses else None
    return CacheUse(hits, misses, rate, counters[f"{cache}-evictions"])


def _checked(sums: _Sums) -> Checked:
    windows = sum(map(len, sums.at_least))
    entries, uses = sums.stale.tolist()
    spreads = _spread(sums.at_least), _spread(sums.at_most)
    exposure = Exposure(windows, sums.exact_windows, entries, uses, *spreads)
    translations, directories = sums.live.tolist()
    return Checked(sums.records["finding"], translations, directories, exposure)


def measure(trace: Trace) -> Stats:
    sums = _Sums()
    for _, rows, chosen in trace.chunks():
        sums.add(rows, chosen)

    header, last = trace.header, trace.file.last_if_complete()
    counters = Counter({header.counters[code]: n for code, n in sums.counters.items()})
    has_counters = last is not None or trace.stop is not None
    return Stats(
        complete=last is not None,
        duration_ns=sums.latest_ns,
        records=dict(sums.records) or dict.fromkeys(KINDS, 0),
        filtered_out=0 if last is None else int(last["word0"]),
        invalidations=_invalidations(trace, sums.commands),
        faults={header.reasons[reason]: count for reason, count in sums.faults.most_common()},
        caches={c: _cache_use(counters, c) for c in COUNTED_CACHES} if has_counters else None,
        table_reads=counters["table-reads"] if has_counters else None,
        checked=_checked(sums) if header.check else None,
        hidden_findings=sums.hidden_findings,
    )
