#!/usr/bin/env bash
# stage.sh FOLDER builds the tool, and writes FOLDER/tool and FOLDER/licences as the wheel holds them.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../scripts/setup.sh"

tool=$1/tool
support=$tool/lib/tilewright

build tune
ensure_packaging_environment
"$environment/bin/cmake" --install "$root/build" --prefix "$tool" >/dev/null

# The other platforms' runtimes come ready-made, in place of their sources.
version=$("$root/build/bin/tune" --version | cut -d ' ' -f 2)
for platform in aarch64 windows-x86_64; do
  folder=$(bash "$root/build/lib/tilewright/source/cross/build.sh" "$platform" "$version")
  cp -rT "$folder" "$support/$platform"
done
rm -r "$support/source"

PATH=$packaging_environment/bin:$PATH python -E -B "$root/packaging/bundle.py" "$tool" "$1/licences" "$environment"
