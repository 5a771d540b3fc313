# SPDX-License-Identifier: GPL-2.0-or-later
"""The fixtures of tests/model and tests/checker."""

import itertools
from contextlib import ExitStack, closing

import pytest

from rig import Rig
from traced import TracedRig


@pytest.fixture
def launch():
    """Starts machines, with nothing in them set up."""
    with ExitStack() as machines:
        yield lambda *args, **props: machines.enter_context(closing(Rig(*args, **props)))


@pytest.fixture
def make_rig(launch):
    return lambda *arguments, **properties: launch(*arguments, **properties).power_on().enable()


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture
def full_rig(make_rig):
    return make_rig(profile="full")


@pytest.fixture
def make_traced(tmp_path):
    paths = (tmp_path / f"{number}.trace" for number in itertools.count())
    with ExitStack() as machines:
        yield lambda *arguments, **options: machines.enter_context(
            closing(TracedRig(next(paths), *arguments, **options))
        )
