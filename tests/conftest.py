# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing a part of the long tests, or a sample of the tests that have a guest."""

import re
import tomllib
from pathlib import Path

import pytest

PARTS = tomllib.loads(Path(__file__).with_name("long-parts.toml").read_text())


def pytest_addoption(parser):
    parser.addoption("--part", choices=PARTS, help="only the long tests of that part")
    parser.addoption(
        "--guest-sample",
        metavar="I/N",
        help="of the tests that get a guest from a fixture, every Nth, starting at index I",
    )


def part_of(item):
    for name, patterns in PARTS.items():
        if any(re.search(pattern, item.nodeid) for pattern in patterns):
            return name
    raise pytest.UsageError(f"{item.nodeid} is long, but in no part of tests/long-parts.toml")


def keep_only(config, items, kept):
    config.hook.pytest_deselected(items=[*set(items) - set(kept)])
    items[:] = kept


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Before long tests are deselected, so that any run notices one without a part."""
    parts = {item: part_of(item) for item in items if item.get_closest_marker("long")}
    if chosen := config.getoption("part"):
        keep_only(config, items, [item for item in items if parts.get(item) == chosen])
    if sample := config.getoption("guest_sample"):
        first, step = map(int, sample.split("/"))
        with_guest = [item for item in items if {"vm", "boot", "target"} & {*item.fixturenames}]
        keep_only(config, items, with_guest[first::step])
