# SPDX-License-Identifier: GPL-2.0-or-later
"""The lock that shows that a run is still writing a trace."""

from amdvi_lab.trace_lock import hold, is_held


def test_one_writer_holds_it_until_it_closes_the_file(tmp_path):
    path = tmp_path / "trace"
    assert not is_held(path)
    with path.open("wb") as second:
        with path.open("wb") as first:
            assert not is_held(path)
            assert hold(first.fileno())
            assert is_held(path)
            assert not hold(second.fileno())
        assert not is_held(path)
        assert hold(second.fileno())
