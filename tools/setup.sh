#!/usr/bin/env bash
# Says what is missing and installs it. The other scripts source this file and call `setup`, which
# also prepares their environment for CMake.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
readonly root venv=$root/build/venv

# A group, a Debian package, and the command that succeeds when there is no need to install it.
readonly requirements="
  build  g++                   has_program ${CXX:-g++}
  build  cmake                 has_program cmake
  build  ninja-build           has_program ninja make
  build  libcli11-dev          has_header CLI/CLI.hpp
  build  libdnnl-dev           has_header dnnl.h
  build  libsndfile1-dev       has_header sndfile.h
  build  libsoxr-dev           has_header soxr.h
  build  libutf8proc-dev       has_header utf8proc.h
  build  nlohmann-json3-dev    has_header nlohmann/json.hpp
  test   libgmock-dev          has_header gmock/gmock.h
  test   libgtest-dev          has_header gtest/gtest.h
  test   libsentencepiece-dev  has_header sentencepiece_trainer.h
  test   python3               has_program python3
  demo   espeak-ng             has_program espeak-ng
  bench  jq                    has_program jq
  bench  libbenchmark-dev      has_header benchmark/benchmark.h
  bench  xz-utils              has_program xz
  lint   clang-format-19       has_program clang-format-19
  lint   clang-tidy-19         has_program clang-tidy-19
  lint   git                   has_program git
  lint   ninja-build           has_program ninja
  lint   python3-venv          python3 -m ensurepip --version
  lint   shellcheck            has_program shellcheck
  ci     ccache                has_program ccache
  ci     make                  has_program make"

say() { echo "${0##*/}: $*" >&2; }

# fail MESSAGE [STATUS]
fail() {
  say "$1"
  exit "${2:-1}"
}

has_program() { command -v "$@" >/dev/null; }
has_header() { compiler_accepts "__has_include(<$1>)"; }

compiler_accepts() {
  printf '#if !(%s)\n#error\n#endif\n' "$1" | "${CXX:-g++}" -E -xc++ - &>/dev/null
}

missing_packages() {
  local group package probe
  while read -r group package probe; do
    if [[ $group && " $* " == *" $group "* ]] && ! $probe &>/dev/null; then
      echo "$package"
    fi
  done <<<"$requirements" | sort -u | xargs
}

install_packages() {
  local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  read -ra missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  say "missing: ${missing[*]}"
  has_program apt-get || fail "these are Debian's names; install your system's equivalents first"
  if ((EUID != 0)); then
    has_program sudo || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  "${apt[@]}" update >&2 || say "could not update every package list; trying with those at hand"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 ||
    fail "could not install ${missing[*]}"
  read -ra missing < <(missing_packages "$@")
  ((${#missing[@]} == 0)) || fail "installed, but still not found: ${missing[*]}"
}

install_python_packages() {
  local pins=$root/tools/lint/requirements.txt
  cmp -s "$pins" "$venv/requirements.txt" && return
  say "installing ruff, mypy and matplotlib in $venv"
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$pins" >&2
  cp "$pins" "$venv"
}

# CMake reads the generator and the launchers only when it creates a build folder.
prepare_toolchain() {
  compiler_accepts '__GNUC__ >= 12 || __clang__' ||
    fail "${CXX:-g++} is older than g++ 12; install a newer one and name it, as in CXX=g++-12"
  has_program nvcc || PATH+=:/usr/local/cuda/bin
  if has_program "${CUDACXX:-nvcc}"; then
    say "found $(command -v "${CUDACXX:-nvcc}")"
  else
    say "found no nvcc, so the build is for the CPU alone; for a GPU, install the CUDA Toolkit"
  fi
  if has_program ninja; then
    export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
  fi
  if has_program ccache; then
    export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER-ccache}
    export CMAKE_CUDA_COMPILER_LAUNCHER=${CMAKE_CUDA_COMPILER_LAUNCHER-ccache}
  fi
  export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
}

# setup GROUP...
setup() {
  install_packages build "$@"
  [[ " $* " != *" lint "* ]] || install_python_packages
  prepare_toolchain
}

setup_usage() {
  cat <<END
usage: tools/setup.sh [GROUP...]

Installs what the build needs, except CUDA, and what these groups need (by default, test and demo):
  test   the tests, and SentencePiece, without which the build has no subwords
  demo   the demo's synthetic speech
  bench  the benchmarks and the offline bundle
  lint   the linters, and matplotlib for tools/plot.py, in build/venv
  ci     the rest of .ci/run
END
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  (($#)) || set -- test demo
  for group in "$@"; do
    case $group in
      build | test | demo | bench | lint | ci) ;;
      -h | --help) setup_usage && exit ;;
      *) setup_usage >&2 && fail "unknown group '$group'" 2 ;;
    esac
  done
  setup "$@"
  say "all is in place for: $*"
fi
