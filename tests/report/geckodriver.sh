#!/usr/bin/env bash
# Runs `geckodriver ARGS...`, after fetching it and Firefox if need be.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

ensure_environment "$cache/browser" "$root/tests/report/environment.yml" "600 MB"
# Firefox is a repackaged binary, which does not look for GTK in its environment.
PATH=$cache/browser/bin:$PATH LD_LIBRARY_PATH=$cache/browser/lib exec geckodriver "$@"
