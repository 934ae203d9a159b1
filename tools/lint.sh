#!/usr/bin/env bash
# Runs every linter, the quick ones first, and fails if any of them has a finding.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(realpath "$0")")/setup.sh"

readonly build=build/lint
readonly usage="usage: tools/lint.sh [REGEX]

clang-tidy takes minutes. With a REGEX, it reads only the .cpp and .cu files whose paths match."

# on_files 'COMMAND' PATTERN... runs it on the files that match and that git does not ignore.
on_files() {
  local file files=()
  while read -rd '' file; do
    [[ ! -f $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard -- "${@:2}")
  $1 "${files[@]}"
}

# A build folder of its own has every target, whatever the options of build/. Nothing is compiled.
write_compile_commands() {
  local nvcc
  nvcc=$(realpath "$(command -v "${CUDACXX:-nvcc}" || echo .)")
  cmake -S . -B $build/cmake -G Ninja -DOCD_BUILD_BENCHMARKS=ON -DOCD_UNITY_BUILD=OFF >/dev/null &&
    jq --from-file tools/lint/for_clang.jq --arg shims "$root/tools/lint" \
      --arg cuda "${nvcc%/bin/*}" --arg gcc "$("${CXX:-g++}" -print-file-name=include)" \
      $build/cmake/compile_commands.json >$build/compile_commands.json
}

clang_tidy() {
  write_compile_commands && tools/lint/tidy.py clang-tidy-19 $build/compile_commands.json "$1"
}

failed=()
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

if [[ ${1-} == -h || ${1-} == --help ]]; then
  echo "$usage"
  exit
fi
[[ $# -le 1 && ${1-} != -* ]] || fail "$usage" 2

setup test bench lint
cd "$root"
PATH=$venv/bin:$PATH

check clang-format on_files 'clang-format-19 --dry-run --Werror' '*.[ch]pp' '*.cu' '*.cuh' '*.h'
check shellcheck on_files 'shellcheck --external-sources' '*.sh' .ci/run
check ruff-check on_files 'ruff check --quiet' '*.py'
check ruff-format on_files 'ruff format --diff --quiet' '*.py'
check mypy on_files 'mypy --no-error-summary' '*.py'
check clang-tidy clang_tidy "${1-}"

((${#failed[@]} == 0)) || fail "findings from: ${failed[*]}"
say "no findings"
