# SPDX-License-Identifier: GPL-2.0-or-later
import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, for code that runs within the test's process."""
    monkeypatch.setenv("AMDVI_LAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
