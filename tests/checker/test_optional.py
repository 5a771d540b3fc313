# SPDX-License-Identifier: GPL-2.0-or-later
"""The model needs nothing of the checker."""

import shutil
import subprocess

import pytest

from amdvi_lab.paths import CHECKOUT


@pytest.mark.long
def test_model_passes_its_tests_with_no_checker(tmp_path):
    copy = shutil.copytree(CHECKOUT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    shutil.rmtree(copy / "hw/dma-check")
    qemu = subprocess.check_output([copy / "scripts/amdvi-lab", "path", "qemu"], text=True).strip()
    properties = subprocess.check_output([qemu, "-device", "amd-iommu-shared,help"], text=True)
    assert ("trace=" in properties, "check=" in properties) == (True, False)
    subprocess.run([copy / "scripts/in-venv", "pytest", "-q", "tests/model"], cwd=copy, check=True)
