# SPDX-License-Identifier: GPL-2.0-or-later
"""Markers, filters while recording, and replay."""

import random

import pytest

import layouts as hw
from amdvi_lab.trace import Action, Marker, Selection, Trace, TraceError
from amdvi_lab.trace.file import Geometry
from amdvi_lab.trace.replay import replay
from amdvi_lab.trace.show import describe, format_line
from layouts import MIB, MMIO, PAGE
from rig import DEVICE, DOMAIN, PASID, SECOND_DEVICE
from traced import EDIT, MAP, MARKER, PORT, TEXT, UNMAP

MARKER_REGISTER = MMIO + 0x3FF8


def test_markers_are_offered_only_to_a_listener(rig, make_traced):
    signature = int.from_bytes(b"LAB1", "little") << 32 | PORT << 16
    assert rig.read(MARKER_REGISTER) == 0
    assert make_traced().read(MARKER_REGISTER) == signature | 0x00E
    assert make_traced(trace_kind="fault").read(MARKER_REGISTER) == signature | 0x002


def test_markers_join_the_timeline(make_traced):
    rig = make_traced()
    rig.mark(MAP, MIB, 3 * PAGE, target=0x5000)
    rig.mark(TEXT, text=b"x" * 224)
    rig.step_clock(7)
    rig.mark(UNMAP, MIB, 3 * PAGE, pasid=0)
    rig.submit(hw.invalidate_pages(DOMAIN, MIB, 4 * PAGE))
    rig.qmp("amd-iommu-sync-trace", marker="done")

    trace = rig.end()
    (mapped,) = trace.mappings(Action.MAP)
    assert (mapped.address, mapped.size, mapped.target) == (MIB, 3 * PAGE, 0x5000)
    part = trace.between("x" * 224, "done")
    (unmapped,), (flush,) = part.mappings(), part.invalidations()
    assert (unmapped.action, unmapped.pasid, unmapped.time_ns) == (Action.UNMAP, 0, 7)
    assert flush.covers(MIB, 3 * PAGE)
    assert not flush.covers(MIB, 5 * PAGE)
    with pytest.raises(TraceError, match="no marker 'x"):
        trace.between("done", "x" * 224)


def test_nonsense_markers_are_logged_and_ignored(make_traced):
    rig = make_traced("-d", "guest_errors")
    rig.mark(200)
    rig.mark(EDIT)
    rig.mark(MAP, PAGE, size=0)
    for address in (MMIO, 0xFF_FFFF_FF00):
        rig.ask(f"outl {PORT:#x} {address // 256:#x}")
    assert len(list(rig.end())) == 1
    assert rig.process.stderr.recent().count("no valid marker") == 5
    assert f"no valid marker at {MARKER:#x}" in rig.process.stderr.recent()


def some_of_everything(rig):
    first, second = rig.host_tables(), rig.host_tables(device=SECOND_DEVICE, domain=9)
    rig.mark(MAP, PAGE, 2 * PAGE)
    rig.writes_to(PAGE, first.map(PAGE))
    rig.writes_to(MIB, second.map(MIB), by=rig.second_probe)
    rig.mark(TEXT, text=b"half way, in a text that needs more than one record to hold it")
    rig.fault(5 * PAGE)
    first.unmap(PAGE)
    rig.submit(
        hw.invalidate_pages(DOMAIN, 0, 4 * PAGE),
        hw.invalidate_iotlb(DEVICE, MIB),
        hw.prefetch(DEVICE, PAGE),
        hw.prefetch(SECOND_DEVICE, MIB, invalidate=True),
        hw.completion_wait(),
        hw.invalidate_all(),
    )
    return rig.end()


@pytest.mark.parametrize(
    "selection",
    [
        Selection(devices=[SECOND_DEVICE]),
        Selection(domains=[DOMAIN, 0]),
        Selection(ranges=[range(2 * PAGE, 2 * PAGE + 1), range(MIB, 1 << 64)]),
        Selection(kinds=["invalidation", "marker", "reset"]),
        Selection(kinds=["translation", "fault", "mapping", "reset"], domains=[DOMAIN]),
    ],
    ids=lambda selection: ",".join(selection.properties()),
)
def test_filter_records_what_reading_would_choose(make_traced, selection):
    def record(*properties):
        settings = dict(setting.split("=") for setting in properties)
        return some_of_everything(make_traced(profile="full", trace_translations="on", **settings))

    def lines(trace):
        return [format_line(r) for r in trace.part(trace.start + 64, None)]

    whole, filtered = record(), record(*selection.properties())
    assert lines(filtered) == lines(whole.select(selection))
    assert 2 < len(lines(filtered)) < len(lines(whole))
    # Nothing goes unaccounted for, but a map that the guest was asked not to send.
    sizes = [trace.path.stat().st_size - trace.start for trace in (whole, filtered)]
    left_out = (sizes[0] - sizes[1]) // 64
    left_out -= not filtered.mappings()
    assert filtered.file.last_if_complete()["word0"] == left_out
    assert any(isinstance(record, Marker) for record in whole)


def wander(rig, nested):
    rng = random.Random(1)
    tables = rig.guest_tables(nested=True) if nested else rig.host_tables()
    options = {"pasid": PASID} if nested else {}
    pages = [table * 2 * MIB + page * PAGE for table in range(5) for page in range(4)]
    for page in pages[1:]:
        tables.map(page)
    for _ in range(150):
        rig.probe.read(rng.choice(pages), **options)
        if rng.random() < 0.1:
            address = rng.choice(pages)
            rig.submit(hw.invalidate_pages(DOMAIN, address, pde=rng.random() < 0.5, **options))
    return rig.counters(), rig.end()


def counts(counters, cache):
    return tuple(counters[f"{cache}-{what}"] for what in ("hits", "misses", "evictions"))


def recorder(make_traced, **properties):
    return make_traced(trace_translations="on", seed=99, **properties)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("policy", ["lru", "fifo", "random"])
def test_replay_gives_the_recorded_counts(make_traced, nested, policy):
    shapes = {"iotlb_entries": 8, "iotlb_ways": 4, "pde_entries": 3}
    rig = recorder(make_traced, iotlb_replacement=policy, pde_replacement=policy, **shapes)
    counters, trace = wander(rig, nested)
    assert all(counts(counters, "iotlb"))
    for cache in ("iotlb", "pde", "gcr3"):
        (outcome,) = replay(trace, cache)
        assert (outcome.hits, outcome.misses, outcome.evictions) == counts(counters, cache)


def test_replay_predicts_another_geometry(make_traced):
    _, trace = wander(recorder(make_traced), nested=False)
    smaller = recorder(make_traced, iotlb_entries=6, iotlb_ways=3, iotlb_replacement="random")
    counters, _ = wander(smaller, nested=False)
    recorded, other = replay(trace, "iotlb", [Geometry(6, 3, "random")])
    assert (other.hits, other.misses, other.evictions) == counts(counters, "iotlb")
    assert other.misses > recorded.misses


@pytest.mark.parametrize(
    ("properties", "reason"),
    [({}, "without --trace-translations"), ({"trace_kind": "translation"}, "with a filter")],
)
def test_other_traces_are_refused_by_name(make_traced, properties, reason):
    path = make_traced(**properties).end().path
    with pytest.raises(TraceError, match=f"cannot replay {path}: it was recorded {reason}"):
        replay(Trace(path))


@pytest.mark.parametrize("how", [{"trace_registers": "on"}, {"trace_kind": "register"}])
def test_registers_can_be_recorded(launch, tmp_path, how):
    rig = launch(trace=tmp_path / "trace", **how)
    rig.write(hw.MMIO + hw.COMMAND_TAIL, 0x20, 4)
    rig.read(hw.MMIO + hw.COMMAND_TAIL, 1)
    rig.process.stop()
    shown = [describe(r) for r in Trace(tmp_path / "trace") if r.kind == "register"]
    assert shown == [
        "REGISTER write 0x2008 (command tail): 0x00000020",
        "REGISTER read 0x2008 (command tail): 0x20",
    ]
    assert (tmp_path / "trace").read_bytes()[8] == 2
