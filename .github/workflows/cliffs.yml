# Races drawn graphs against ONNX Runtime, with new ones each night. It fails on a wrong result, and lists the slowest.
name: Nightly cliffs

on:
  schedule:
    - cron: "47 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  race:
    runs-on: ubuntu-latest
    timeout-minutes: 90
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
      - run: scripts/tune --version
      - run: |
          echo "With \`--seed $GITHUB_RUN_NUMBER\`:" >> "$GITHUB_STEP_SUMMARY"
          ~/.cache/tilewright/env/bin/python -m benchmarks.cliffs.drawn --seed "$GITHUB_RUN_NUMBER" >> "$GITHUB_STEP_SUMMARY"
