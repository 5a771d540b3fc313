# SPDX-License-Identifier: GPL-2.0-or-later
"""The Avocado test: pytest, with one variant's options."""

import shlex
import sys
from pathlib import Path

from avocado import Test
from avocado.utils import process

CHECKOUT = Path(__file__).resolve().parents[2]
PORTABLE_TESTS = "tests/guest/test_portable.py"


class Variant(Test):
    def test(self):
        output = Path(self.outputdir)
        argv = [sys.executable, "-m", "pytest", "-v", "-rs", "-pno:cacheprovider"]
        argv += [f"--junitxml={output / 'pytest.xml'}", f"--vm-keep={output}"]
        argv += [*shlex.split(self.params.get("options")), str(CHECKOUT / PORTABLE_TESTS)]
        result = process.run(shlex.join(argv), ignore_status=True)
        self.whiteboard = summary = result.stdout_text.strip().rpartition("\n")[2].strip("= ")
        if result.exit_status:
            self.fail(summary or result.stderr_text)
