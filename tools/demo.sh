#!/usr/bin/env bash
# Sets up, builds, trains a recogniser of spoken digits with OCD, and tests it.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(realpath "$0")")/setup.sh"

readonly ocd=build/bin/ocd examples=8
readonly usage="usage: tools/demo.sh [FSDD_DIR]

FSDD_DIR is a copy of the Free Spoken Digit Dataset, which is at
https://github.com/Jakobovski/free-spoken-digit-dataset. Without it, the speech is synthetic."

heading() { printf '\n== %s\n' "$*" >&2; }
has_clips() { compgen -G "$1/[0-9]_*_*.[wW][aA][vV]" >/dev/null; }
texts_of_manifest() { sed -E 's/.*"text":"([^"]*)".*/\1/'; }

build_command() {
  local options=()
  # The tests' packages may be absent. tools/test.sh turns the tests back on.
  [[ -f build/CMakeCache.txt ]] || options=(-DBUILD_TESTING=OFF)
  cmake -S . -B build "${options[@]}"
  cmake --build build --target ocd_command
} >&2

# show_examples MANIFEST TRANSCRIPTS, which are in the same order.
show_examples() {
  local id text reference
  while read -r id text && read -r reference <&3; do
    printf '%s  reference   %s\n%*s  recognised  %s\n' "$id" "$reference" ${#id} '' "$text"
  done < <(head -n $examples "$2") 3< <(head -n $examples "$1" | texts_of_manifest)
}

if [[ ${1-} == -h || ${1-} == --help ]]; then
  echo "$usage"
  exit
fi
[[ $# -le 1 && ${1-} != -* ]] || fail "$usage" 2

if (($#)); then
  [[ -d $1 ]] || fail "'$1' is not a folder" 2
  clips=$(realpath "$1")
  (cd "$clips" && { has_clips recordings || has_clips .; }) ||
    fail "'$1' is not FSDD: neither it nor its recordings/ has clips such as 7_jackson_32.wav" 2
  data=runs/data/fsdd
  speech="real, from takes that training never heard"
  setup
else
  clips=runs/data/synthetic-clips
  data=runs/data/synthetic
  speech="synthetic (espeak-ng), in voices that training never heard"
  setup demo
fi
cd "$root"
export OCD_CACHE_DIR=$root/runs/cache

heading "Building"
build_command

heading "Preparing strings of digits in $data"
(($#)) || tools/synthesize_digits.sh "$clips"
$ocd prepare fsdd "$clips" $data >&2

number=1
while [[ -e runs/demo-$number ]]; do ((++number)); done
run=runs/demo-$number

heading "Training with OCD in $run"
$ocd train digits --train $data/train.jsonl --valid $data/valid.jsonl --out "$run"

heading "Testing"
$ocd decode "$run" $data/test.jsonl >"$run/test.txt"
show_examples $data/test.jsonl "$run/test.txt"
echo
$ocd score $data/test.jsonl "$run/test.txt"
echo
echo "The test speech is $speech."
(($#)) || echo "For real speech, see tools/demo.sh --help."
echo "To transcribe a recording: $ocd decode $run FILE.wav"
