# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux's nvme and igb drivers on each DMA strategy, with the checker watching."""

import itertools
import re
import shutil
import subprocess

import pytest

import actor
import soak
from amdvi_lab.bench.rows import rows_from
from amdvi_lab.errors import LostVm
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.strategies import DEBUGFS, PRESETS, Strategy, prepare_for_loads, statistics

SLOW_COMMANDS = ["command-delay-ns=20000"]
# Between them, each variant once
MIXTURES = [
    Strategy("single-use", "async", "identity"),
    Strategy("shared", "global", "kmalloc"),
    Strategy("persistent", "strict", "tree"),
    Strategy("optimistic", "per-cpu", "magazines"),
    Strategy("direct"),
]
REUSES = "single-use", "shared", "persistent", "optimistic"
INVALIDATIONS = "strict", "async", "global", "per-cpu"
ALLOCATORS = "tree", "magazines", "identity", "kmalloc"
# A Latin square: 16 of the 64 combinations, in which any two variants meet once
COMBINATIONS = [
    Strategy(REUSES[r], INVALIDATIONS[i], ALLOCATORS[a])
    for r, i, a in itertools.product(range(4), repeat=3)
    if soak.IS_EXHAUSTIVE or (r + i) % 4 == a
]
# Frees the domains, while they still have idle mappings and unfinished flushes.
REPLACE_DOMAINS = """
for slot in 03 09; do
    cd /sys/bus/pci/devices/0000:00:$slot.0
    echo 0000:00:$slot.0 >driver/unbind
    echo identity >iommu_group/type
    echo auto >iommu_group/type
done
echo 0000:00:03.0 >/sys/bus/pci/drivers/nvme/bind
until [ -e /dev/nvme0n1 ]; do sleep 0.1; done
"""


def name_of(strategy):
    return "+".join(filter(None, vars(strategy).values()))


def load(vm, *shape):
    return rows_from(vm, "dma-load", *shape)[-1]


def carry_data(boot, strategy, more="", **options):
    # So few that they run out
    quota = "dma_strategy.quota=48" if strategy.reuse in ("persistent", "optimistic") else ""
    machine = strategy.guest(f"dma_strategy.meter=1 {quota} {more}")
    vm = boot(**{"cpus": 4, "properties": SLOW_COMMANDS} | machine | options)
    prepare_for_loads(vm)

    for shape in (
        ("nvme", 4, 1, 40, 512),
        ("nvme", 4, 1, 8, "128K"),
        ("stream", 2, 1, 20, 40000),
        ("request-response", 4, 1, 20, 64),
    ):
        before = vm.counters()["requests"]
        row = load(vm, *shape)
        assert vm.counters()["requests"] - before >= row["ios"], "it did not go by the device"
        assert (row["requested"] >= row["ios"]) == (strategy.reuse != "direct")

    vm.shell(REPLACE_DOMAINS)
    load(vm, "nvme", 1, 1, 20, "16K")
    vm.shell(f"echo 1 >{DEBUGFS}/drain; sleep 0.1")
    assert (statistics(vm)["exposed_pages"], vm.counters()["aborted"]) == (0, 0)
    return vm


@pytest.mark.parametrize("strategy", MIXTURES, ids=name_of)
def test_data_arrives_intact(boot, strategy):
    carry_data(boot, strategy)


@pytest.mark.kernel_warning("taints kernel")
@pytest.mark.parametrize("reuse", REUSES[1:])
def test_only_a_persistent_mapping_serves_a_part_of_its_pages(boot, reuse):
    # With PASIDs, Linux would give the device an identity domain.
    vm = boot(append=f"dma_strategy.reuse={reuse}", share=actor.folder(), properties=["gtsup=off"])
    vm.shell(actor.LOAD)
    before = statistics(vm)["reused"]
    vm.shell(actor.calls("map_part"))
    assert (statistics(vm)["reused"] - before, vm.counters()["aborted"]) == (
        reuse == "persistent",
        0,
    )


@pytest.mark.long
@pytest.mark.parametrize("name", PRESETS if soak.IS_EXHAUSTIVE else ["one-lock", "lazy"])
def test_data_arrives_intact_on_the_debug_kernel(boot, name):
    """The next test has each variant. These two add the most and the least shared locking."""
    carry_data(boot, PRESETS[name], debug_kernel=True)


@pytest.mark.long
@pytest.mark.parametrize("strategy", MIXTURES, ids=name_of)
def test_mixture_leaks_nothing_on_the_debug_kernel(boot, strategy):
    vm = carry_data(boot, strategy, "kmemleak=on", debug_kernel=True)
    scan = "echo scan >kmemleak"
    assert vm.shell(f"cd /sys/kernel/debug; sleep 5; {scan}; {scan}; cat kmemleak") == ""


@pytest.mark.long
@pytest.mark.parametrize("strategy", COMBINATIONS, ids=name_of)
def test_combination_carries_data(boot, strategy):
    carry_data(boot, strategy, cpus=2)


@pytest.mark.long
@pytest.mark.parametrize("strategy", MIXTURES[:-1], ids=name_of)
def test_on_guest_tables(boot, strategy):
    carry_data(boot, strategy, "amd_iommu=pgtbl_v2")


@pytest.mark.parametrize("strategy", [PRESETS["async"], MIXTURES[1]], ids=name_of)
def test_checker_sees_an_address_freed_before_its_flush(boot, strategy):
    vm = boot(append=strategy.parameters())
    vm.inject("drop:1+")
    vm.shell("dd if=/dev/nvme0n1 of=/dev/null bs=4K count=1 iflag=direct; sleep 0.1")
    assert "revoked" in {finding.verdict for finding in vm.take_findings()}
    vm.inject("off")


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        ("reuse=sometimes", {}, "reuse=sometimes is none of .*persistent"),
        ("reuse=direct iova=kmalloc", {}, "reuse=direct makes no mappings.* iova=kmalloc"),
        ("reuse=shared quota=4", {}, "reuse=shared takes no quota"),
        ("reuse=optimistic time_limit_ms=soon", {}, "time_limit_ms=soon is not a positive"),
        ("invalidation=global iommu.strict=1", {}, "invalidation=global conflicts with iommu"),
        ("invalidation=async iommu.strict=0", {}, "invalidation=async conflicts with iommu"),
        ("reuse=shared iommu=pt", {}, "reuse=shared needs translation"),
        ("invalidation=async", {"iommu": "intel"}, "invalidation=async needs an AMD IOMMU"),
        ("reuse=persistent", {"iommu": "none"}, "reuse=persistent needs an IOMMU"),
    ],
)
def test_invalid_combination_is_refused_by_name(boot, parameters, options, message):
    append = re.sub(r"(?<!\S)(?!iommu)(?=\S)", "dma_strategy.", parameters)
    with pytest.raises(LostVm, match=message):
        boot(append=append, **options)


@pytest.mark.vm(append="")
def test_without_a_parameter_there_is_no_strategy(vm):
    assert vm.run("ls", DEBUGFS, check=False).status
    assert "dma_strategy" not in vm.console_text()


def test_morsel_series_does_not_know_of_strategies():
    folders = [CHECKOUT / "guest-kernel" / name for name in ("src", "patches")]
    search = subprocess.run(["grep", "-rliE", "dma.strateg|dma_space", *folders], text=True)
    assert search.returncode == 1


@pytest.mark.long
def test_variant_of_the_manual_is_added_as_one_file(tmp_path):
    manual = (CHECKOUT / "docs/extending.md").read_text()
    copy = shutil.copytree(CHECKOUT, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    variants = copy / "guest-kernel/strategies/src/drivers/iommu/strategies/variants"
    (variants / "flush-all.c").write_text(re.search(r"(?s)```c\n(.*?)```", manual)[1])

    options = "--append", "dma_strategy.invalidation=flush-all", "--check", "--trace", "trace"
    script = "dma-load pattern >/dev/nvme0n1; sync; dma-load nvme 1 1 100 4K"
    lab = copy / "scripts/amdvi-lab"
    subprocess.run([lab, "run", *options, "--", "sh", "-c", script], cwd=tmp_path, check=True)
    stacks = subprocess.check_output([lab, "trace", "show", "--stacks", "trace"], cwd=tmp_path)
    assert stacks.count(b"flush-all.c") >= 100
