# SPDX-License-Identifier: GPL-2.0-or-later
# For .github/workflows/ of a Linux tree: runs `amdvi-lab exercise` on each commit of a pull request.
# Set the repository's variable AMDVI_LAB_REPOSITORY to the OWNER/NAME of a copy of amdvi-lab.
name: Exercise the IOMMU driver

on: pull_request

permissions:
  contents: read

jobs:
  exercise:
    runs-on: ubuntu-latest
    container:
      image: debian:13
      options: --init
    timeout-minutes: 360
    env:
      AMDVI_LAB_CACHE: /var/cache/amdvi-lab
    steps:
      - name: Install what the actions need
        run: apt-get -qq update && apt-get -qq install ca-certificates git zstd
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.AMDVI_LAB_REPOSITORY }}
          path: amdvi-lab
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          # A pull request has at most 250 commits.
          fetch-depth: 251
          path: linux
      - uses: actions/cache@v5
        with:
          path: |
            /var/cache/amdvi-lab/downloads
            /var/cache/amdvi-lab/results
          key: amdvi-lab-${{ hashFiles('amdvi-lab/hw/**', 'amdvi-lab/qemu-patches/**', 'amdvi-lab/guest-image/**') }}
      # One tree serves every commit, so that each build but the first is incremental.
      - name: Exercise each commit, the oldest first
        env:
          COMMITS: ${{ github.event.pull_request.commits }}
        run: |
          mkdir results
          status=0
          for commit in $(git -C linux rev-list --reverse --max-count="$COMMITS" HEAD); do
            git -C linux checkout --quiet "$commit"
            git -C linux log --oneline -1
            amdvi-lab/scripts/amdvi-lab exercise --kernel-tree linux --junit "results/$commit.xml" || status=1
          done
          exit "$status"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: results
          path: results
