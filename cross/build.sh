#!/usr/bin/env bash
# build.sh PLATFORM VERSION prints the folder that holds the runtime and the worker for aarch64 or
# windows-x86_64, and builds them if need be. A package ships that folder as lib/tilewright/PLATFORM.
#
# The folder is named after every file of this tree, so run the copy in a build's lib/tilewright/source.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../scripts/setup.sh"

platform=$1 version=$2
case $platform in
  aarch64) system=Linux processor=aarch64 compiler=aarch64-conda-linux-gnu tools=$cache/cross size="2 GB" ;;
  windows-x86_64) system=Windows processor=AMD64 compiler=x86_64-w64-mingw32 tools=$cache/cross-windows size="1 GB" ;;
  *) fail "'$platform' is not a platform" "name aarch64 or windows-x86_64" ;;
esac

sources=$(cd "$root" && find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | head -c 16)
folder=$cache/$platform/$version-$sources

if [[ ! -d $folder ]]; then
  ensure_environment "$tools" "$root/cross/$platform.yml" "$size"
  mkdir -p "$cache/$platform"
  (
    flock 9
    [[ ! -d $folder ]] || exit 0
    echo "Building the runtime for $platform (once; about a minute)"
    work=$cache/$platform/work
    rm -rf "$work"
    trap 'rm -rf "$work"' EXIT
    # Flags that are meant for this machine would reach the cross compiler.
    unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_PREFIX_PATH
    unset CCACHE_BASEDIR  # It would respell the sources' paths, which -ffile-prefix-map then leaves in the code.
    export PATH=$tools/bin:$PATH CMAKE_CXX_COMPILER_LAUNCHER=ccache
    cmake -S "$root/cross" -B "$work" -G Ninja -DPLATFORM="$platform" -DVERSION="$version" \
      -DLLVM_PROGRAMS="$tools/bin" -DCMAKE_PREFIX_PATH="$tools" -DCMAKE_SYSTEM_NAME=$system \
      -DCMAKE_SYSTEM_PROCESSOR=$processor -DCMAKE_C_COMPILER=$compiler-gcc -DCMAKE_CXX_COMPILER=$compiler-g++ >/dev/null
    ninja -C "$work" --quiet -j "$(nproc)" support_files
    mv "$work/lib/tilewright/$platform" "$folder"
  ) 9>"$cache/$platform/lock" >&2 </dev/null
fi
printf %s "$folder"
