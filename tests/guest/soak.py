# SPDX-License-Identifier: GPL-2.0-or-later
"""`make test-long SOAK=N` multiplies durations and counts by N.

Above 1, tests that run a covering set of combinations run all of them.
"""

import os

FACTOR = int(os.environ.get("AMDVI_LAB_SOAK") or 1)
IS_EXHAUSTIVE = FACTOR > 1
