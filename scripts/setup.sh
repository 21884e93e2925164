# shellcheck shell=bash
# What the scripts beside this file share: the conda-forge environment, and the build. All output goes to standard
# error, and there is none when nothing needs doing.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tilewright
environment=$cache/env
packaging_environment=$cache/packaging

fail() {
  printf 'error: %s\nfix: %s\n' "$1" "$2" >&2
  exit 2
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$2" "$1"
  else
    fail "micromamba has to be downloaded, but there is no curl or wget" "install one, or put micromamba on PATH"
  fi || fail "$1 cannot be downloaded" "put micromamba on PATH, or set TILEWRIGHT_MICROMAMBA_URL to a mirror"
}

download_micromamba() {
  local platform url published actual partial=$cache/micromamba.partial
  platform=linux-$(uname -m | sed 's/x86_64/64/')
  url=${TILEWRIGHT_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform}
  echo "Downloading $url"
  download "$url.sha256" "$partial"
  published=$(head -c 64 "$partial")
  download "$url" "$partial"
  actual=$(sha256sum <"$partial" | head -c 64)
  if [[ $actual != "${published,,}" ]]; then
    rm "$partial"
    fail "$url does not match its published checksum" "try again, or put micromamba on PATH"
  fi
  chmod +x "$partial"
  mv "$partial" "$cache/micromamba"
}

# run_installer create|update PREFIX FILE: installs the file's packages into a new environment, or an existing one.
run_installer() {
  local installer
  if ! installer=$(type -P micromamba || type -P mamba || type -P conda); then
    [[ -x $cache/micromamba ]] || download_micromamba
    installer=$cache/micromamba
    export MAMBA_ROOT_PREFIX=$cache/mamba
  fi
  local command=(env "$1")
  [[ $installer != */micromamba ]] || command=("${1/update/install}" --yes)
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$installer" "${command[@]}" --prefix "$2" --file "$3" </dev/null ||
    fail "$installer could not $1 the environment" "see its message above, or remove $2 to start afresh"
}

# A wheel needs the packages' licences, which conda leaves in its own cache. That may be emptied, or left behind.
keep_licences() {
  local record unpacked
  mkdir -p "$1/licences"
  for record in "$1"/conda-meta/*.json; do
    [[ -f $record ]] || continue
    unpacked=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$record")/info/licenses
    [[ ! -d $unpacked ]] || cp -rT "$unpacked" "$1/licences/$(basename "$record" .json)"
  done
}

# ensure_environment PREFIX FILE SIZE. An environment keeps a copy of its file, which is written last.
ensure_environment() {
  local prefix=$1 file=$2 stamp=$1/environment.yml
  [[ $(uname -s) == Linux ]] || fail "Tilewright needs Linux" "on Windows, use WSL"
  mkdir -p "$cache" || fail "$cache cannot be created" "set XDG_CACHE_HOME to a folder that you can write to"
  (
    flock 9
    if [[ ! -f $stamp ]]; then
      echo "Creating the environment $prefix (once; about $3)"
      rm -rf "$prefix"
      run_installer create "$prefix" "$file"
    elif [[ $(<"$stamp") != "$(<"$file")" ]]; then
      echo "Updating $prefix, since environment.yml has changed"
      run_installer update "$prefix" "$file"
    elif [[ -d $prefix/licences ]]; then
      exit 0
    fi
    keep_licences "$prefix"
    cp "$file" "$stamp"
  ) 9>"$cache/lock" >&2
}

ensure_packaging_environment() {
  ensure_environment "$packaging_environment" "$root/packaging/environment.yml" "300 MB"
}

activate() {
  export CONDA_PREFIX=$environment PATH=$environment/bin:$PATH
  export CCACHE_BASEDIR=$root  # Checkouts then share their objects.
}

# Builds a CMake target, after all the set-up that it needs.
build() {
  ensure_environment "$environment" "$root/environment.yml" "3 GB"
  mkdir -p "$root/build"
  (
    flock 9
    activate
    cd "$root" || exit
    if [[ ! -f build/build.ninja ]] || ! grep -qF "=$environment/bin/g++" build/CMakeCache.txt ||
      ! grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" build/CMakeCache.txt; then
      echo "Building Tilewright (once; this takes some minutes)"
      cmake --preset default --fresh --log-level=WARNING
    fi
    cmake --build build --target "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" |
      sed --unbuffered '/Re-checking globbed directories/d; /no work to do/d'
  ) 9>"$root/build/lock" >&2 </dev/null
}
