# SPDX-License-Identifier: GPL-2.0-or-later
"""From the findings that a trace holds to the result of a run.

A `Finding` is one kind of record, so `trace/records.py` defines it and `trace/repeats.py` reads it.
It then passes through these modules:

    flush_path.py       finds where a flush went wrong, on its way to the command
    blame.py            names the function at fault
    policy.py           applies --suppressions, --fail-on and --warn
    causes.py           groups the findings that come from one bug
    result.py           decides between clean, inconclusive and findings
    text.py             prints a finding

`kernel_warnings.py` makes findings of the guest kernel's own reports, and `trace_result.py` gives
the result of a run from its trace files alone.

Suppression comes before grouping, so a known bug cannot hide a new one. Nothing here needs a
running guest, so `run` and `trace check` come to the same result.
"""
