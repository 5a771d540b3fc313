# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab bench`. Nothing here is timed: instructions and misses are exact."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import pairwise
from operator import itemgetter
from unittest.mock import Mock

import pytest

from amdvi_lab.bench import demand, iotlb, nvme, shares, strategies, touch
from amdvi_lab.bench import map as mapping
from amdvi_lab.bench.map import DEVICE
from amdvi_lab.bench.needs import Needs
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.rows import distinct, rows_from, select, summarise
from amdvi_lab.errors import Interrupted, LabError
from amdvi_lab.machine.catalogue import CABLED_PORTS
from amdvi_lab.machine.description import CPU
from amdvi_lab.strategies import PRESETS
from lab import error_line, lab

MIB, GIB = 1 << 20, 1 << 30


def bench(name, folder):
    """Runs a benchmark, checks that it makes its table and plots, and returns its rows."""
    result = lab("bench", name, "--quick", "--out", folder, timeout=1800)
    assert result.returncode == 0, result.stderr.decode()
    assert CPU in result.stdout.decode()
    assert {path.read_bytes()[:4] for path in folder.glob(f"{name}*.png")} == {b"\x89PNG"}
    rows = json.loads((folder / f"{name}.json").read_text())
    assert {(row["format"], row["cpu"]) for row in rows} == {(1, CPU)}
    return rows


def instructions(rows, **which):
    (row,) = select(rows, **which)
    return row["instructions"]


def assert_repeats(first, second):
    counts = [row["instructions"] for row in first]
    assert [row["instructions"] for row in second] == pytest.approx(counts, rel=0.01)


def test_summary_is_a_real_trial_with_the_median_time():
    trials = [{"nanoseconds": ns, "commands": ns // 10} for ns in (130, 100, 900, 110)]
    summary = {"instructions": 110, "commands": 11, "spread": 7.2727, "trials": 4}
    assert summarise(trials) == summary


@pytest.mark.parametrize("quick", [False, True])
def test_no_median_of_map_is_a_single_trial(monkeypatch, quick):
    def one_row_each(target, program, timing, device, method, *sizes):
        operations = (*mapping.OPERATIONS, "ioctl")
        return [{"operation": o, "bytes": s, "nanoseconds": 1} for s in sizes for o in operations]

    monkeypatch.setattr(mapping, "rows_from", one_row_each)
    monkeypatch.setattr(Place, "target", lambda *_, **__: nullcontext(Mock(device=None)))
    assert min(row["trials"] for row in mapping.measure(Place(quick))) >= 3


def test_folder_that_cannot_be_made_is_refused_before_measuring(tmp_path):
    (tmp_path / "file").touch()
    result = lab("bench", "map", "--out", tmp_path / "file/plots")
    assert "--out: cannot make" in error_line(result, 2)


def test_failure_in_the_guest_is_reported_in_its_words(vm):
    with pytest.raises(LabError, match="failed in the guest") as caught:
        rows_from(vm, "bench-map", DEVICE, "vfio", 4097)
    assert "not a whole number of pages" in caught.value.detail


@pytest.mark.parametrize(
    ("method", "approach"), [("morsel", 1), ("morsel-guest", 2), ("morsel-mirror", 3)]
)
def test_unmap_sends_one_invalidation_and_one_wait_and_map_none(vm, method, approach):
    rows = rows_from(vm, "bench-map", DEVICE, method, "2M", "8M")
    sent = {(r["operation"], r["approach"], r["commands"], r["invalidations"]) for r in rows}
    assert {line for line in sent if line[0] in ("map", "unmap")} == {
        ("map", approach, 0, 0),
        ("unmap", approach, 2, 1),
    }


def test_baselines_record_their_contiguity(vm):
    small, huge = (
        rows_from(vm, "bench-map", DEVICE, method, "8M")[0]["contiguous_runs"]
        for method in ("vfio", "vfio-huge")
    )
    assert (1 <= small <= 2048, 1 <= huge <= 4) == (True, True)


@pytest.mark.parametrize("method", ["iommufd-hugetlb", "iommufd-file-hugetlb"])
def test_rivals_run_on_iommufd_and_hugetlb(boot, method):
    vm = boot(append=Needs(hugetlb_page=2 * MIB).kernel_options(3 * MIB))
    (row,) = select(rows_from(vm, "bench-map", DEVICE, method, "4M"), operation="unmap")
    assert (row["contiguous_runs"] <= 2, row["invalidations"] > 0) == (True, True)
    assert b"hugetlb pages" in vm.run("bench-map", DEVICE, method, "6M", check=False).stderr

    # As if it were a borrowed machine
    place = Place(machine=vm)
    needs = Needs(iommufd=True, hugetlb_page=2 * MIB)
    assert [needs.are_met(place, "it", size) for size in (4 * MIB, 6 * MIB)] == [True, False]
    vm.shell("rm -r /dev/vfio/devices")
    assert not needs.are_met(place, "it", 4 * MIB)


def test_profile_is_of_whole_system_calls():
    rows = json.loads(lab("bench", "profile", "--json").stdout)
    for operation in ("map", "unmap"):
        functions = {row["function"] for row in select(rows, operation=operation)}
        assert {"entry_SYSCALL_64", f"iommu_{operation}_shared_table"} <= functions


def test_forwarder_misses_once_its_pages_outnumber_the_entries(boot):
    vm = boot(properties=["iotlb-entries=64"], devices=CABLED_PORTS)

    def run(*shape):
        (row,) = rows_from(vm, "bench-forward", *shape, 1024)
        return row["pages"] > 64, row["misses"] > 0

    assert (run("4k", 256, 256), run("4k", 256, 512)) == ((False, False), (True, True))
    assert (run("morsel", 256, 512), run("2m", 512, 4096)) == ((True, True), (False, False))


@pytest.mark.parametrize(("entries", "replacement"), [(0, "lru"), (48, "fifo"), (100, "random")])
def test_probe_finds_a_size_that_it_was_not_told(boot, entries, replacement):
    vm = boot(properties=[f"iotlb-entries={entries}", f"iotlb-replacement={replacement}"])
    assert rows_from(vm, "bench-iotlb-size", iotlb.DMA_PROBE)[0]["inferred_entries"] == entries


@pytest.mark.long
def test_page_requests_cost_about_the_same_under_sva_and_taking_memory_away_does_not(tmp_path):
    rows = bench("demand", tmp_path)
    assert distinct(rows, "method") == list(demand.METHODS)

    def sva_over_morsel(operation):
        sva, morsel = (instructions(rows, method=m, operation=operation) for m in ("sva", "morsel"))
        return sva / morsel

    assert 0.8 < sva_over_morsel("fault") < 1.5
    assert sva_over_morsel("unmap") > 10


def test_first_touch_is_cheaper_than_anonymous_and_mounts_do_not_grow():
    rows = touch.measure(Place(quick=True))
    assert instructions(rows, memory="morsel") < instructions(rows, memory="anonymous")
    mounts = [row["instructions"] for row in select(rows, step="mount")]
    assert mounts == pytest.approx([mounts[0]] * 3, rel=0.05)


@pytest.mark.long
def test_forwarder_in_rust_keeps_up_with_c(tmp_path):
    rows = bench("forward", tmp_path)
    assert instructions(rows, language="Rust") <= 1.1 * instructions(rows, language="C")


@pytest.mark.long
def test_pool_is_measured_on_every_store(tmp_path):
    rows = bench("pool", tmp_path)
    assert distinct(rows, "store") == ["morsel", "vfio", "direct", "uring"]
    assert all(row["instructions"] > 0 and row["reads"] > 0 for row in rows)


@pytest.mark.long
def test_map_repeats_and_morsels_do_not_grow(tmp_path, monkeypatch):
    rows = bench("map", tmp_path)
    monkeypatch.setattr(mapping, "METHODS", {m: mapping.METHODS[m] for m in ("morsel", "vfio")})
    again = mapping.measure(Place(quick=True))
    assert_repeats([row for row in rows if row["method"] in distinct(again, "method")], again)
    for operation in ("map", "unmap"):
        ours = instructions(rows, operation=operation, method="morsel", bytes=GIB)
        assert ours <= 1.25 * instructions(
            rows, operation=operation, method="morsel", bytes=2 * MIB
        )

    def at_1_gib(method, *operations):
        return sum(instructions(rows, operation=o, method=method, bytes=GIB) for o in operations)

    assert at_1_gib("morsel-iommufd", "map", "unmap") <= 1.25 * at_1_gib("morsel", "map", "unmap")
    rivals = [method for method in mapping.METHODS if not method.startswith("morsel")]
    for operations, factor in ((["map"], 10), (["map", "unmap"], 1000)):
        cheapest = min(at_1_gib(rival, *operations) for rival in rivals)
        assert factor * at_1_gib("morsel", *operations) <= cheapest


@pytest.mark.long
def test_nvme_repeats_without_transfer(tmp_path, monkeypatch):
    rows = bench("nvme", tmp_path)
    monkeypatch.setattr(nvme, "QUICK_SIZES", (2 * MIB,))
    monkeypatch.setattr(nvme, "METHODS", {m: nvme.METHODS[m] for m in ("morsel", "shm")})
    again = nvme.measure(Place(quick=True))
    assert_repeats(select(rows, transfer=False, bytes=2 * MIB), select(again, transfer=False))
    assert len(rows) == 22
    for row in rows:
        # A buffer that stays mapped needs no invalidation, and its huge pages stay in the IOTLB.
        is_mapped_anew = row["method"] != "registered"
        assert bool(row["commands"]) == is_mapped_anew, row
        for count in ("table_reads", "iotlb_misses"):
            assert bool(row[count]) == (row["transfer"] and is_mapped_anew), row


@pytest.mark.long
def test_iotlb_has_its_knee_at_64_pages(tmp_path):
    rows = bench("iotlb", tmp_path)
    sweep = select(rows, kind="sweep")
    assert len(sweep) == 45
    assert all((row["misses_per_packet"] > 0) == (row["pages"] > 64) for row in sweep)
    assert not any(row["misses_per_packet"] for row in select(sweep, pool="2m"))
    assert [row["inferred_entries"] for row in select(rows, kind="probe")] == [32, 64, 512]


def test_strategy_is_measured_by_cost_and_by_exposure(monkeypatch):
    monkeypatch.setattr(strategies, "QUICK_MORE_CPUS", ())
    rows = strategies.measure_preset(Place(quick=True), "optimistic")
    (row,) = select(rows, workload="request-response", reuse="optimistic")
    assert row["reuse_rate"] > 0.8
    for row in rows:
        assert row["exposure_byte_seconds"] > 0
        assert row["exposed_bytes_at_rest"] == 0
        assert 0.008 < row["longest_exposure_seconds"] < 0.011


def test_guest_in_another_thread_can_be_cancelled():
    place = Place()
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(strategies.measure_preset, place, "strict")
        place.cancel.set()
    assert isinstance(rows.exception(), Interrupted)


@pytest.mark.long
def test_strategies_bear_out_their_papers(tmp_path):
    rows = bench("strategies", tmp_path)
    assert distinct(rows, "preset") == [*PRESETS, "morsel"]
    assert all(0 <= row["reuse_rate"] <= 1 and row["exposure_byte_seconds"] > 0 for row in rows)

    def rising(figure, *presets):
        values = [figure(*select(rows, preset=p, workload="request-response")) for p in presets]
        return all(less < more for less, more in pairwise(values))

    assert rising(itemgetter("reuse_rate"), "strict", "shared", "persistent", "direct")
    assert rising(itemgetter("instructions_per_io"), "direct", "optimistic", "lazy", "strict")
    assert rising(itemgetter("mean_exposed_bytes"), "strict", "lazy", "persistent", "direct")
    assert rising(itemgetter("exposed_bytes_at_rest"), "optimistic", "persistent", "direct")
    assert rising(lambda row: row["locks_per_io"]["8"], "lazy", "global-queue", "one-lock")
    assert rising(lambda row: row["table_bytes"][-1], "direct", "lazy", "kmalloc")


@pytest.mark.long
def test_translate_reports_every_setup(tmp_path):
    rows = bench("translate", tmp_path)
    reads = {(r["iommu"], r["block_bytes"]) for r in select(rows, kind="read") if r["mb_per_s"] > 0}
    assert reads == {(i, b) for i in ("shared", "stock", "intel", "none") for b in (4096, MIB)}
    assert [r["cached_entries"] for r in select(rows, kind="invalidation")] == [100, 100_000]
    observers = {r["observer"] for r in select(rows, iommu="shared") if r["cost"] > 0}
    assert observers == {"-", "invalidations", "trace", "full-trace"} | {
        f"{check}{alone}" for check in ("check", "check-dma") for alone in ("", "-alone")
    }


@pytest.mark.long
def test_start_reports_every_way(tmp_path):
    rows = bench("start", tmp_path)
    for start in ("cold", "snapshot", "snapshot, QEMU alone"):
        assert [row["seconds"] > 0 for row in select(rows, start=start)] == [True] * 3


@pytest.mark.long
def test_shares_find_the_iommu_only_where_there_is_one(tmp_path):
    rows = bench("shares", tmp_path)
    assert all(row["microseconds"]["guest and TCG"] > 0 for row in rows)
    for row in rows:
        share = row["microseconds"]["IOMMU"] / sum(row["microseconds"].values())
        assert (share > 0.01) == (row["iommu"] != "none"), row


@pytest.mark.parametrize(
    ("sample", "part"),
    [
        (("CPU 0/TCG", "[JIT] tid 7", "0x7f00"), "guest and TCG"),
        (("CPU 0/TCG", "qemu-system-x86_64", "climb_from"), "IOMMU"),
        (("CPU 0/TCG", "[kernel.kallsyms]", "climb_from"), "drive and host"),
        (("CPU 0/TCG", "libc.so.6", "malloc"), "libraries"),
        (("qemu-system-x86", "qemu-system-x86_64", "address_space_map"), "memory API"),
        (("qemu-system-x86", "qemu-system-x86_64", "avi_lock_eagerly"), "its lock"),
    ],
)
def test_each_sample_goes_to_its_part(sample, part):
    assert shares.part_of(*sample, model={"climb_from", "avi_lock_eagerly"}) == part


@pytest.mark.long
def test_sidecore_takes_the_traps_away(tmp_path):
    rows = select(bench("sidecore", tmp_path), strategy="strict", block_bytes=4096)
    traps = {row["registers"]: round(row["traps_per_read"]) for row in rows}
    assert traps == {"trapping": 2, "sidecore": 0}


@pytest.mark.long
def test_stats_reports_both_sizes(tmp_path):
    rows = bench("stats", tmp_path)
    for kind in ("stats", "show", "jsonl", "csv", "parquet"):
        own = [row for row in rows if row["kind"] == kind and row["peak_mib"] > 0]
        assert [row["records"] for row in own] == [100_000, 1_000_000]
