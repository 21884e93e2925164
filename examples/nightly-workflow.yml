# A nightly tuning job for your own repository. Copy it to .github/workflows/, put a nightly.toml at the top of the
# repository, and set two repository variables: TILEWRIGHT_REPOSITORY (owner/name) and TILEWRIGHT_REF (a release's tag).
name: Nightly tuning

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make tonight's builds the baselines, even if they are slower
        type: boolean
        default: false

permissions:
  contents: read

# Each night continues from the state of the one before.
concurrency: nightly-tuning

jobs:
  regress:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          lfs: true

      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install Tilewright
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ vars.TILEWRIGHT_REPOSITORY }}
          TAG: ${{ vars.TILEWRIGHT_REF }}
        run: |
          gh release download "$TAG" --pattern 'tilewright-*.whl' --dir "$RUNNER_TEMP/tilewright"
          pip install "$RUNNER_TEMP"/tilewright/*.whl

      # A cache entry never changes, so each night saves a new one and restores the latest.
      - name: Restore the state
        id: state
        uses: actions/cache/restore@v6
        with:
          path: nightly-state
          key: nightly-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-state-
      # GitHub evicts caches. From the second run on, an empty state fails the job until a run with `accept`.
      - name: Tune, check and race
        run: >
          tune regress nightly.toml --state nightly-state --junit junit.xml --markdown summary.md
          ${{ github.run_number > 1 && '--require-state' || '' }} ${{ inputs.accept && '--accept' || '' }}
      - name: Save the state
        if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        uses: actions/cache/save@v6
        with:
          path: nightly-state
          key: ${{ steps.state.outputs.cache-primary-key }}
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Upload the log
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: tuning-log
          path: |
            nightly-state/*.jsonl
            junit.xml
