# SPDX-License-Identifier: GPL-2.0-or-later
import sys

from amdvi_lab.cli import main

sys.exit(main())
