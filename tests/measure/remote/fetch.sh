#!/usr/bin/env bash
# Prints the environment that has qemu and OpenSSH, after fetching it if need be.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../../scripts/setup.sh"

ensure_environment "$cache/machines" "$root/tests/measure/remote/environment.yml" "100 MB"
printf %s "$cache/machines"
