#!/usr/bin/env bash
# Runs the GPU tests of each program on two simulated cards, with two seeds each. A skipped test is
# a failure, unless too_large_to_simulate.txt names it.
#
#   .ci/simulate.sh GPUSIM PROGRAM...
set -euo pipefail

(($# >= 2)) || { echo "usage: .ci/simulate.sh GPUSIM PROGRAM..." >&2 && exit 2; }
readonly cards_and_seeds=("h100 0" "h100 1" "a100 0" "a100 2")
may_skip=$(dirname "$0")/too_large_to_simulate.txt
results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT
export gpusim=$1 results
shift

# simulate PROGRAM CARD SEED prints one line, or on a failure all but the lines of the good tests.
simulate() {
  local out=$results/${1##*/}-$2-$3
  local command=("$gpusim" --device "$2" --seed "$3" "$1" --gtest_filter='*Cuda*')
  if "${command[@]}" --gtest_output="json:$out.json" &>"$out.log"; then
    echo "ok in $SECONDS s: ${command[*]}"
  else
    tail -n 5000 "$out.log" | grep -B 2 -vE '^(\[( RUN  |       OK |  SKIPPED |-----)|$)'
    echo "FAILED: ${command[*]}"
    return 1
  fi
}
export -f simulate

# tests_with RESULT prints Suite.Test for each run of a test, without its prefix and its variant.
tests_with() {
  jq --raw-output --arg result "$1" '.testsuites[].testsuite[] | select(.result == $result)
    | (.classname | sub(".*/"; "")) + "." + (.name | sub("/.*"; ""))' "$results"/*.json
}

for program in "$@"; do
  for setting in "${cards_and_seeds[@]}"; do
    printf '%q %s\n' "$program" "$setting"
  done
done | xargs -L 1 -P "$(nproc)" bash -c 'simulate "$@"' simulate

passed=$(tests_with COMPLETED | wc -l)
skipped=$(tests_with SKIPPED | wc -l)
unexpected=$(tests_with SKIPPED | sort -u | comm -23 - <(grep Large "$may_skip" | sort))
if [[ $unexpected ]]; then
  printf 'Skipped, but not in %s:\n%s\n' "$may_skip" "$unexpected"
  exit 1
fi
echo "gpusim: $passed passed, 0 failed, $skipped skipped"
((passed > 0))
