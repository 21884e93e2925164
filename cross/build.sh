#!/usr/bin/env bash
# build.sh VERSION LLVM_PROGRAMS prints the folder that holds the Arm runtime and worker, and builds them if need be.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../scripts/setup.sh"

sources=$(cd "$root" && find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | head -c 16)
folder=$cache/aarch64/$1-$sources
tools=$cache/cross

if [[ ! -d $folder ]]; then
  ensure_environment "$tools" "$root/cross/environment.yml" "2 GB"
  mkdir -p "$cache/aarch64"
  (
    flock 9
    [[ ! -d $folder ]] || exit 0
    echo "Building the runtime for Arm (once; about a minute)"
    work=$cache/aarch64/work
    rm -rf "$work"
    trap 'rm -rf "$work"' EXIT
    # Flags that are meant for this machine would reach the cross compiler.
    unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_PREFIX_PATH
    export PATH=$tools/bin:$PATH
    cmake -S "$root/cross" -B "$work" -G Ninja -DVERSION="$1" -DLLVM_PROGRAMS="$2" -DCMAKE_PREFIX_PATH="$tools" \
      -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-conda-linux-gnu-gcc \
      -DCMAKE_CXX_COMPILER=aarch64-conda-linux-gnu-g++ >/dev/null
    ninja -C "$work" --quiet -j "$(nproc)" support_files
    mv "$work/lib/tilewright/aarch64" "$folder"
  ) 9>"$cache/aarch64/lock" >&2 </dev/null
fi
printf %s "$folder"
