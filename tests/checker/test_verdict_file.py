# SPDX-License-Identifier: GPL-2.0-or-later
"""The verdict's file is claimed with the same care as a trace."""

import pytest

from test_claiming_the_trace import (  # noqa: F401
    old,
    test_file_in_use_is_refused,
    test_file_that_is_no_trace_is_refused,
    test_qemu_that_fails_to_start_leaves_the_old_file,
)


@pytest.fixture
def role():
    return "verdict"
