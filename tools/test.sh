#!/usr/bin/env bash
# Sets up, builds in build/ and runs the tests. Those that need a GPU are skipped without one.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(realpath "$0")")/setup.sh"

if [[ ${1-} == -h || ${1-} == --help ]]; then
  echo "usage: tools/test.sh [CMAKE_ARGUMENT...]     such as -DOCD_WITH_CUDA=OFF"
  exit
fi

setup test
cmake -S "$root" -B "$root/build" -DBUILD_TESTING=ON "$@"
cmake --build "$root/build"
# Tests run side by side, so an idle OpenMP thread must give up its core.
OMP_WAIT_POLICY=passive ctest --test-dir "$root/build" --parallel "$(nproc)" \
  --progress --output-on-failure --no-tests=error
