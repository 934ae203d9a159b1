#!/usr/bin/env bash
# Runs an unpacked bundle on a GPU host. It goes on after a failure, and exits 1 if there was one.
# shellcheck disable=SC2317  # The stages are called by name.
set -uo pipefail
shopt -s nullglob

# The sanitizer is last because it can use all the time that the others leave.
readonly all_stages=(tests bench parity train sanitizer)
# A stage may take this share of the time left, against the shares of the stages after it.
declare -rA shares=([tests]=5 [bench]=16 [parity]=2 [train]=3 [sanitizer]=3)
readonly total_seconds=${BUNDLE_SECONDS:-530}
readonly train_steps=${BUNDLE_TRAIN_STEPS:-300}
readonly skipped=77 timed_out=124

bundle=$(dirname "$(realpath "$0")")

usage() {
  cat <<END
usage: $0 [OUT_DIR] [STAGE...]

Stages: ${all_stages[*]} (all by default). Logs, JSON and summary.md go to OUT_DIR (results).
BUNDLE_SECONDS ($total_seconds) limits the whole run, and BUNDLE_TRAIN_STEPS ($train_steps) the training.
GTEST_FILTER narrows the tests, and BENCHMARK_FILTER the stage bench.
END
}

is_stage() { [[ " ${all_stages[*]} " == *" $1 "* ]]; }
simulated() { [[ ${GPUSIM:-} == 1 ]]; }

# Adds to the stage's row of the summary.
note() { notes+="${notes:+; }$*"; }

skip() {
  note "$@"
  return "$skipped"
}

# Runs a command until the stage's deadline.
limited() {
  local seconds=$((deadline - SECONDS))
  ((seconds > 0)) || return "$timed_out"
  timeout --kill-after=2 "$seconds" "$@"
}

# Fails the stage unless the status is 0.
record() {
  local name=$1 status=$2
  case $status in
    0) return ;;
    "$timed_out") note "$name ran out of time" ;;
    *) note "$name exited with $status" ;;
  esac
  stage_failed=1
}

# Runs a command with its output in NAME.log.
step() {
  local name=$1
  shift
  limited "$@" >"$out/$name.log" 2>&1
  record "$name" $?
}

# Likewise in the background, until finish_steps.
start_step() {
  local name=$1
  shift
  limited "$@" >"$out/$name.log" 2>&1 &
  started[$!]=$name
}

finish_steps() {
  local job
  for job in "${!started[@]}"; do
    wait "$job"
    record "${started[$job]}" $?
  done
  started=()
}

# Counts from GoogleTest's logs, since a program that is stopped writes no JSON.
note_verdicts() {
  local verdict
  for verdict in OK FAILED SKIPPED; do
    note "$(cat /dev/null "$@" | grep -cE "^\[ +$verdict +\] .* \([0-9]+ ms\)$") ${verdict,,}"
  done
}

stage_tests() {
  local programs=("$bundle"/bin/*_tests) program
  ((${#programs[@]})) || skip "none was packed" || return
  for program in "${programs[@]##*/}"; do
    start_step "$program" "$program" --gtest_output="json:$out/$program.json"
  done
  finish_steps
  note_verdicts "$out"/*_tests.log
}

stage_sanitizer() {
  local programs=("$bundle"/bin/*_tests) shards=$((($(nproc) + 3) / 4)) program tool shard scope
  ! simulated || skip "a simulator cannot run it" || return
  ((${#programs[@]})) || skip "no tests were packed" || return
  command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is missing" || return
  mkdir -p "$out/sanitizer"
  for tool in memcheck racecheck synccheck; do
    # cuBLAS can overrun a buffer of ours, but how its threads synchronise is not our concern.
    scope=()
    [[ $tool == memcheck ]] || scope=(--kernel-name kns=ocd)
    for program in "${programs[@]}"; do
      for ((shard = 0; shard < shards; ++shard)); do
        GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard \
          start_step "sanitizer/$tool-${program##*/}-$shard" \
          compute-sanitizer --tool "$tool" "${scope[@]}" --error-exitcode 1 --require-cuda-init no \
          --report-api-errors no "$program" --gtest_filter='*Cuda*:-*Large*'
      done
    done
  done
  finish_steps
  note_verdicts "$out"/sanitizer/*.log
}

stage_bench() {
  local programs=("$bundle"/bin/*_bench) report_seconds=10
  ((${#programs[@]})) || skip "none was packed" || return
  command -v python3 >/dev/null || skip "python3 is missing" || return
  step bench python3 "$bundle/bench/run.py" "$out/bench" --bin "$bundle/bin" \
    --seconds=$((deadline - SECONDS - report_seconds)) --filter="${BENCHMARK_FILTER:-}"
  ! simulated || note "checked tiny shapes and timed nothing"
  note "see bench/report.md"
}

stage_parity() {
  [[ -x $bundle/bin/parity_driver ]] || skip "parity_driver was not packed" || return
  [[ $torch_site ]] || skip "PyTorch is missing" || return
  step parity python3 "$bundle/tests/parity/parity.py" "$bundle/bin/parity_driver" --device cuda
}

stage_train() {
  local corpus=$bundle/corpus manifests=(train valid test) settings=(--set "train.steps=$train_steps")
  [[ -x $bundle/bin/ocd && -d $corpus ]] || skip "ocd or a corpus was not packed" || return
  if simulated; then
    manifests=(tiny tiny tiny) settings=(--set train.steps=1 --set train.batch_size=2)
  fi
  rm -rf "$out/digits-run"
  step train ocd train digits --device cuda "${settings[@]}" --out "$out/digits-run" \
    --train "$corpus/${manifests[0]}.jsonl" --valid "$corpus/${manifests[1]}.jsonl"
  ((stage_failed)) && return
  limited ocd evaluate "$out/digits-run" "$corpus/${manifests[2]}.jsonl" --json \
    >"$out/evaluate.json" 2>"$out/evaluate.log"
  record evaluate $?
  note "$(tr -d '\n' <"$out/evaluate.json")"
}

# Runs the first of the given stages, leaving time for the rest, and writes its row of the summary.
run_stage() {
  local stage=$1 began=$SECONDS share_total=0 one result=passed
  local notes='' stage_failed=0 deadline
  local -A started=()
  for one; do
    share_total=$((share_total + ${shares[$one]}))
  done
  deadline=$((SECONDS + (total_seconds - SECONDS) * ${shares[$stage]} / share_total))

  "stage_$stage"
  (($? == skipped)) && result=skipped
  ((stage_failed)) && result=FAILED any_failed=1
  summarise "| $stage | $result | $((SECONDS - began)) | $notes |"
}

summarise() { printf '%s\n' "$@" | tee -a "$out/summary.md"; }

describe_card() {
  if simulated; then
    echo "A simulated card: no time here is a GPU's."
  else
    nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null |
      sed 's/, /, driver /' | grep . || echo "nvidia-smi found no card."
  fi
}

# Prints the folder that PyTorch is installed in, without the seconds that importing it takes.
find_torch_site() {
  python3 -c 'import importlib.util, pathlib
print(pathlib.Path(importlib.util.find_spec("torch").origin).parents[1])' 2>/dev/null
}

# The caller's path stays first. PyTorch's CUDA libraries come before the toolkit's, because they
# suit its cuDNN, which may be the host's only one.
set_search_paths() {
  local folder
  for folder in "$bundle/lib" "${torch_site:-/nonexistent}"/nvidia/*/lib /usr/local/cuda/lib{64,}; do
    [[ -d $folder ]] && LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
  done
  export LD_LIBRARY_PATH PATH=$bundle/bin:$PATH:/usr/local/cuda/bin
  export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$bundle/python
}

parse_arguments() {
  local stage
  out=results
  case ${1:-} in
    -h | --help) usage && exit ;;
    -*) usage >&2 && exit 2 ;;
    ?*) is_stage "$1" || { out=$1 && shift; } ;;
  esac
  for stage; do
    is_stage "$stage" || { echo "run.sh: unknown stage $stage" >&2 && usage >&2 && exit 2; }
  done
  stages=("$@")
  (($#)) || stages=("${all_stages[@]}")
}

parse_arguments "$@"
mkdir -p "$out" && out=$(realpath "$out") && : >"$out/summary.md" || exit 2
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
export OCD_CACHE_DIR=$work/cache
torch_site=$(find_torch_site)
set_search_paths

any_failed=0
summarise "# Bundle run" "" "$(describe_card)" "" \
  "| stage | result | seconds | notes |" "| --- | --- | --- | --- |"
for index in "${!stages[@]}"; do
  run_stage "${stages[@]:index}"
done
exit $any_failed
