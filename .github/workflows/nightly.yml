# Catches a change to the compiler that makes a benchmark model slower or wrong.
name: Nightly

on:
  schedule:
    - cron: "43 1 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make tonight's builds the baselines, even if they are slower
        type: boolean
        default: false

permissions:
  contents: read

concurrency: nightly

jobs:
  regress:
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
      - id: state
        uses: actions/cache/restore@v6
        with:
          path: build/nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      - run: scripts/tune --version
      - run: ~/.cache/tilewright/env/bin/python benchmarks/zoo/make.py build/zoo resnet18 mobilenet_v2 minilm_l6
      # GitHub evicts caches. From the second run on, an empty state fails the job until a run with `accept`.
      - run: >
          scripts/tune regress benchmarks/nightly.toml --state build/nightly --markdown summary.md
          ${{ github.run_number > 1 && '--require-state' || '' }} ${{ inputs.accept && '--accept' || '' }}
      - if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        uses: actions/cache/save@v6
        with:
          path: build/nightly
          key: ${{ steps.state.outputs.cache-primary-key }}
