#!/usr/bin/env bash
# Prints the folder of a Python for Windows that has NumPy, after fetching it if need be.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../../scripts/setup.sh"

python=$cache/windows-python
CONDA_SUBDIR=win-64 ensure_environment "$python" "$root/tests/measure/remote/windows_python.yml" "300 MB"
# conda-forge's NumPy for Windows would bring all of MKL.
[[ -d $python/Lib/site-packages/numpy ]] ||
  "$environment/bin/python" -m pip install --quiet --no-compile --root-user-action ignore --only-binary :all: \
    --platform win_amd64 --python-version 3.12 --target "$python/Lib/site-packages" numpy >&2
printf %s "$python"
