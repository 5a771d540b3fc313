# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the program starts, both as `python -m amdvi_lab` and as the installed `amdvi-lab`."""

import gc
import os
import signal
import sys


def main() -> int:
    # A Ctrl-C among the imports would give a traceback. It stays pending until `cli.main` runs.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    # We do no linear algebra, and numpy's idle threads would take a core from the guest.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that live until exit, so the garbage collector would waste time.
    gc.disable()
    from amdvi_lab import cli

    gc.freeze()
    gc.enable()
    status = cli.main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(main())
