# SPDX-License-Identifier: GPL-2.0-or-later
"""Random tables and correctly invalidated edits: the model must agree with the reference."""

import random
from collections import Counter

import pytest

import layouts as hw
from layouts import GIB, IR, IW, PAGE, level_size
from reference import Refused, guest_walk, host_walk
from rig import DOMAIN, FREE_MEMORY, PASID
from tables import Gcr3Table

STEPS = 700
CACHES = [{}, {"npcache": "on"}, {"iotlb_entries": 8, "iotlb_ways": 2, "pde_entries": 2}]


class RandomTree:
    """Uses slots 0 and 1 of each table. Leaves point into the second GiB, which holds no table."""

    def __init__(self, rig, rng, memory, levels):
        self.rig, self.rng, self.memory, self.levels = rig, rng, memory, levels
        self.root = self.new_table(levels)

    def store(self, slot, entry):
        self.memory[slot] = entry
        self.rig.write(slot, entry)

    def new_table(self, level):
        table = self.rig.page()
        self.fill(table, level)
        return table

    def fill(self, table, level):
        for slot in (table, table + 8):
            self.store(slot, self.random_entry(level))

    def sometimes(self, bits, chance):
        return bits if self.rng.random() < chance else 0

    def frame(self, level):
        size = level_size(level)
        return (GIB + self.rng.randrange(4) * size if size < GIB else GIB) | self.sometimes(
            PAGE, 0.03
        )

    def random_address(self):
        address = sum(self.rng.randrange(2) * level_size(n) for n in range(1, self.levels + 1))
        return address + 8 * self.rng.randrange(512)

    def edit(self):
        """Replace an entry on a random path. Return the range that it spans."""
        table, level, first = self.root, self.levels, 0
        while True:
            side = self.rng.randrange(2)
            slot = table + 8 * side
            following = self.following_level(self.memory[slot], level)
            if not following or self.rng.random() < 0.25:
                break
            table, first = self.memory[slot] & hw.ADDRESS, first + side * level_size(level)
            level = following

        # A level-7 page fills both slots, and comes and goes as one.
        if self.is_sized(self.memory[slot]) or self.rng.random() < 0.2:
            self.fill(table, level)
            return first, 2 * level_size(level)
        self.store(slot, self.random_entry(level))
        return first + side * level_size(level), level_size(level)

    def is_sized(self, entry):
        return False


class RandomHostTree(RandomTree):
    def following_level(self, entry, level):
        following = entry >> 9 & 7
        return following if entry & 1 and following < level else 0

    def random_entry(self, level):
        bits = self.sometimes(1, 0.96) | self.sometimes(IR, 0.95) | self.sometimes(IW, 0.95)
        bits |= (
            self.sometimes(1 << self.rng.randrange(52, 61), 0.02) | self.rng.getrandbits(9) & 0x19E
        )
        if level > 3 or (level > 1 and self.rng.random() < 0.8):
            following = self.rng.randrange(1, level) if self.rng.random() < 0.1 else level - 1
            wrong = level < 6 and self.rng.random() < 0.02
            return self.new_table(following) | hw.next_level(level if wrong else following) | bits
        return self.frame(level) | bits

    def is_sized(self, entry):
        return entry >> 9 & 7 == 7

    def fill(self, table, level):
        if level > 2 or self.rng.random() > 0.15:
            super().fill(table, level)
            return
        size = level_size(level) * (2 if self.rng.random() < 0.9 else 512)
        for slot in (table, table + 8):
            self.store(slot, hw.encode_size(GIB, size) | hw.next_level(7) | IR | IW | 1)


class RandomGuestTree(RandomTree):
    def following_level(self, entry, level):
        return level - 1 if entry & 1 and not entry & hw.PS else 0

    def random_entry(self, level):
        bits = self.sometimes(1, 0.96) | self.sometimes(hw.RW, 0.95) | self.sometimes(hw.US, 0.95)
        bits |= self.sometimes(hw.NX, 0.05) | self.rng.getrandbits(11) << 52
        if level > 3 or (level > 1 and self.rng.random() < 0.8):
            return self.new_table(level - 1) | bits | self.sometimes(0x100, 0.02)
        return self.frame(level) | bits | self.sometimes(0x2000, 0.03) | (hw.PS if level > 1 else 0)


def agrees(rig, address, expected, write, **options):
    """Returns what kind of outcome it was."""
    try:
        target = expected()
    except Refused as refusal:
        event = rig.fault(address, write=write, **options)
        assert (event.flags & 0xD0, event.address) == (refusal.flags, refusal.address)
        return refusal.flags
    assert (rig.writes_to if write else rig.reads_from)(address, target, **options)
    return "granted"


def compare_host_walks(make_rig, seed):
    rig = make_rig(**CACHES[seed % 3])
    rng, memory = random.Random(seed), {}
    tree = RandomHostTree(rig, rng, memory, levels=seed // 2 + 1)
    rig.attach(set=tree.root | hw.next_level(tree.levels))

    outcomes = Counter()
    for _ in range(STEPS):
        if rng.random() < 0.15:
            rig.submit(hw.invalidate_pages(DOMAIN, *tree.edit(), pde=True))
            continue
        address, write = tree.random_address(), rng.random() < 0.5

        def expected(address=address, write=write):
            return host_walk(memory.get, tree.root, tree.levels, address, write)

        outcomes[agrees(rig, address, expected, write)] += 1
    assert outcomes["granted"] > 100
    assert len(outcomes) >= 3
    return rig


def identity_host_tables(rig, memory):
    """2 MiB pages for the tables, and 4 KiB ones for the first pages of the data."""
    host = rig.host_tables(4)
    for address in range(0, FREE_MEMORY // 8, level_size(2)):
        host.map(address, address, level=2)
    pages = [GIB + large * level_size(2) + small * PAGE for large in range(4) for small in range(4)]
    for address in pages:
        host.map(address, address)
    for address in (*pages, *range(0, FREE_MEMORY // 8, level_size(2))):
        for level in range(1 if address >= GIB else 2, 5):
            memory[host.slot(address, level)] = host.entry(address, level)
    return host, pages


def compare_guest_and_nested_walks(make_rig, seed):
    rig = make_rig(profile="full", **CACHES[seed % 3])
    rng, memory = random.Random(seed), {}
    tree = RandomGuestTree(rig, rng, memory, levels=4 + seed % 2)
    host, host_pages = identity_host_tables(rig, memory) if seed >= 6 else (None, [])
    gcr3 = Gcr3Table(rig)
    gcr3.bind(PASID, tree)
    rig.control(set=hw.GT_EN)
    rig.attach(*filter(None, [host, gcr3]), set=(tree.levels - 4) << 182)

    def read(address):
        return memory.get(address, 0)

    def to_system(address, write):
        return host_walk(read, host.root, 4, address, write) if host else address

    outcomes = Counter()
    for _ in range(STEPS):
        choice = rng.random()
        if choice < 0.1:
            rig.submit(hw.invalidate_pages(DOMAIN, *tree.edit(), pde=True, pasid=PASID))
        elif choice < 0.15 and host:
            address = rng.choice(host_pages)
            host.map(address, rng.choice(host_pages), bits=rng.choice([IR, IW, *[IR | IW] * 6]))
            memory[host.slot(address)] = host.entry(address)
            rig.submit(hw.invalidate_pages(DOMAIN, address))
        else:
            address, write = tree.random_address(), rng.random() < 0.5
            options = {
                "privileged": rng.random() < 0.3,
                "execute": not write and rng.random() < 0.3,
            }

            def expected(address=address, write=write, options=options):
                return guest_walk(
                    read, to_system, tree.root, tree.levels, address, write, **options
                )

            outcomes[agrees(rig, address, expected, write, pasid=PASID, **options)] += 1
    assert outcomes["granted"] > 100
    assert len(outcomes) >= 3
    return rig


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("compare", [compare_host_walks, compare_guest_and_nested_walks])
def test_model_agrees_with_the_reference(make_rig, compare, seed):
    compare(make_rig, seed)
