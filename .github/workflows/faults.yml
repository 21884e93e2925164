# The sanitizers and the fuzzers, which are too slow for every push.
name: Nightly faults

on:
  schedule:
    - cron: "13 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        check: [memory, threads, fuzz]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/cache@v6
        with:
          path: ~/.cache/tilewright/env
          key: environment-${{ runner.arch }}-${{ hashFiles('environment.yml') }}
      - uses: actions/cache/restore@v6
        with:
          path: ~/.cache/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: scripts/check-faults ${{ matrix.check }}
      - if: ${{ failure() && matrix.check == 'fuzz' }}
        uses: actions/upload-artifact@v7
        with:
          name: findings
          path: build/fuzz/*-*
