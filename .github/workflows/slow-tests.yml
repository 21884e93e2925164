# The tests that are marked `nightly`: those that are too slow for every push, or that download models.
name: Nightly tests

on:
  schedule:
    - cron: "28 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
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
      - run: .ci/install-system-packages
      - run: scripts/test -m nightly
