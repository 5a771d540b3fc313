# SPDX-License-Identifier: GPL-2.0-or-later
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    # The sources come from Debian's archive.
    container:
      image: debian:13
      options: --init
    timeout-minutes: 60
    env:
      AMDVI_LAB_CACHE: /var/cache/amdvi-lab
    steps:
      - name: Install what the actions need
        run: apt-get -qq update && apt-get -qq install ca-certificates git zstd
      - uses: actions/checkout@v4
      # Results are named after their sources and trees are incremental, so any earlier cache helps.
      - uses: actions/cache@v4
        with:
          path: |
            /var/cache/amdvi-lab/downloads
            /var/cache/amdvi-lab/results
            /var/cache/amdvi-lab/trees
          key: builds-${{ hashFiles('hw/**', 'qemu-patches/**', 'guest-*/**', 'scripts/amdvi_lab/build/**') }}
          restore-keys: builds-
      - name: Lint and test, through the scripts in ci/
        run: bash .ci/run
        env:
          PYTEST_ADDOPTS: --vm-keep=evidence
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: consoles-and-traces
          path: evidence
          if-no-files-found: ignore
