# SPDX-License-Identifier: GPL-2.0-or-later
from contextlib import ExitStack, closing

import pytest

from rig import Rig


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
