# SPDX-License-Identifier: GPL-2.0-or-later
"""The Avocado job: the portable tests in each variant of the model, and on a real machine."""

import argparse
import shlex
import sys
from itertools import product
from pathlib import Path

from avocado.core.job import Job
from avocado.core.suite import TestSuite

PROFILES = "cezanne", "full"
# A test that needs host tables boots its guest without these options.
TABLES = {"v1": "amd_iommu=pgtbl_v1", "v2": "amd_iommu=pgtbl_v2"}
POLICIES = {"strict": "iommu.strict=1", "lazy": "iommu.strict=0"}


def variants(options):
    for profile, tables, policy in product(PROFILES, TABLES, POLICIES):
        append = f"{TABLES[tables]} {POLICIES[policy]}"
        yield f"model-{profile}-{tables}-{policy}", ["--vm-profile", profile, "--vm-append", append]
    # As it was booted, since we never reboot it
    if options.target:
        module = ["--vm-broken-tables"] * options.broken_tables
        yield "target", [f"--vm-target={options.target}", f"--vm-device={options.device}", *module]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", metavar="URL")
    parser.add_argument("--device", metavar="PCI-ADDRESS")
    parser.add_argument("--broken-tables", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("job-results"), metavar="DIR")
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="as for pytest")
    options = parser.parse_args()

    suite = {
        "resolver.references": [str(Path(__file__).with_name("variant.py").resolve())],
        "run.max_parallel_tasks": 1,
        "run.dict_variants.variant_id_keys": ["name"],
        "run.dict_variants": [
            {"name": name, "options": shlex.join([*words, "-k", options.k])}
            for name, words in variants(options)
        ],
    }
    job = {
        "run.results_dir": str(options.results.resolve()),
        "job.run.result.html.enabled": True,
        "sysinfo.collect.enabled": True,
    }
    with Job(job, [TestSuite.from_config(suite, "amdvi-lab", job)]) as running:
        return running.run()


if __name__ == "__main__":
    sys.exit(main())
