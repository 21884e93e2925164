# Builds the two wheels, tries them, and attaches them to the release of a version's tag.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -F "project(Tilewright VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - run: scripts/wheel
      - name: Try the wheels
        run: |
          .ci/install-system-packages
          CI=true TILEWRIGHT_WHEELS=dist scripts/test tests/packaging -m ""
      - uses: actions/upload-artifact@v7
        with:
          name: wheels
          path: dist/*.whl

  publish:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - run: gh run download "$GITHUB_RUN_ID" --name wheels
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." ./*.whl
