# SPDX-License-Identifier: GPL-2.0-or-later
"""The released manual names `amdvi_lab.trace.findings.by_cause`. It lives in `findings/`."""

from amdvi_lab.findings.causes import by_cause

__all__ = ["by_cause"]
