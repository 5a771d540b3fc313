# SPDX-License-Identifier: GPL-2.0-or-later
name: CI

on:
  push:
    branches: [main]
  pull_request:
  # These two run the long tests as well.
  schedule:
    - cron: '17 3 * * 0'
  workflow_dispatch:

permissions:
  contents: read

# A newer push to the same branch or pull request supersedes a run, but not a weekly one.
concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

env:
  BUILDS: |
    /var/cache/amdvi-lab/downloads
    /var/cache/amdvi-lab/results
    /var/cache/amdvi-lab/trees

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
      - uses: actions/checkout@v5
      # Results are named after their sources and trees are incremental, so any earlier cache helps.
      - uses: actions/cache/restore@v5
        id: builds
        with:
          path: ${{ env.BUILDS }}
          key: builds-${{ hashFiles('hw/**', 'qemu-patches/**', 'guest-*/**', 'scripts/amdvi_lab/build/**') }}
          restore-keys: builds-
      - name: Lint and test, through the scripts in ci/
        run: bash .ci/run
        env:
          PYTEST_ADDOPTS: --vm-keep=evidence
      # Also after a failure, or every run would be cold until one passed. A key cannot be saved
      # twice, so what a failed run leaves, which may be half built, gets one of its own.
      - uses: actions/cache/save@v5
        if: always() && steps.builds.outcome == 'success' && steps.builds.outputs.cache-hit != 'true'
        with:
          path: ${{ env.BUILDS }}
          key: ${{ steps.builds.outputs.cache-primary-key }}${{ job.status != 'success' && format('-{0}-{1}', github.run_id, github.run_attempt) || '' }}
      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: consoles-and-traces
          path: evidence
          if-no-files-found: ignore
      - name: Pack the builds
        run: scripts/amdvi-lab cache export builds.zip
      - uses: actions/upload-artifact@v6
        with:
          name: builds
          path: builds.zip
          compression-level: 0

  # As a colleague would use that file, on a machine with no compiler
  demo:
    needs: test
    runs-on: ubuntu-latest
    container:
      image: debian:13
      options: --init
    timeout-minutes: 10
    steps:
      - name: Install what the actions need
        run: apt-get -qq update && apt-get -qq install ca-certificates git
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v6
        with:
          name: builds
      - run: scripts/amdvi-lab cache import builds.zip
      - run: scripts/amdvi-lab run --check -- morsel-demo

  long-parts:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v5
      - id: list
        run: |
          names=$(python3 -c 'import json, sys, tomllib; print(json.dumps([*tomllib.load(sys.stdin.buffer)]))' <tests/long-parts.toml)
          echo "names=$names" >>"$GITHUB_OUTPUT"

  long:
    # After `test`, so as to start from its builds, but also if it has failed
    needs: [test, long-parts]
    if: ${{ !cancelled() && needs.long-parts.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        part: ${{ fromJSON(needs.long-parts.outputs.names) }}
    runs-on: ubuntu-latest
    container:
      image: debian:13
      options: --init
    timeout-minutes: 120
    env:
      AMDVI_LAB_CACHE: /var/cache/amdvi-lab
    steps:
      - name: Install what the actions need
        run: apt-get -qq update && apt-get -qq install ca-certificates git make zstd
      - uses: actions/checkout@v5
      # Never saved here: the kernels of all parts would not fit in a repository's cache.
      - uses: actions/cache/restore@v5
        with:
          path: ${{ env.BUILDS }}
          key: builds-${{ hashFiles('hw/**', 'qemu-patches/**', 'guest-*/**', 'scripts/amdvi_lab/build/**') }}
          restore-keys: builds-
      - run: make test-long PART="$PART" ARGS=--durations=10
        env:
          PART: ${{ matrix.part }}
          PYTEST_ADDOPTS: --vm-keep=evidence
      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: consoles-and-traces-${{ matrix.part }}
          path: evidence
          if-no-files-found: ignore
