# SPDX-License-Identifier: GPL-2.0-or-later
"""The checker in QEMU, with no guest: the tests play the driver over qtest."""

import pytest

from rig_fixtures import full_rig, launch, make_rig, make_traced, rig  # noqa: F401


@pytest.fixture
def make_checked(make_traced):  # noqa: F811
    return lambda *arguments, **options: make_traced(*arguments, **{"check": "on"} | options)


@pytest.fixture
def checked(make_checked):
    return make_checked()
