# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab exercise`: a ready load for a kernel's IOMMU driver, under the checker.

`plan.py` lists the machines and the steps that each runs, and `steps.py` has the steps' scripts.
`runner.py` gives each step an Outcome, which `ktap.py` and `junit.py` write. `coverage.py` turns
the addresses that ran into lines.
"""
