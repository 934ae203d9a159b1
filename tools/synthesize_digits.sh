#!/usr/bin/env bash
# Speaks the ten digits with espeak-ng, into a folder that `ocd prepare fsdd` reads.
#
#   tools/synthesize_digits.sh OUT      writes OUT/{digit}_espeak-{voice}_{take}.wav
#
# Each take of a voice has its own accent, speed and pitch. A take's number decides its split, and
# no voice is in two splits, so the test error is that on voices which training never heard.
set -euo pipefail

# espeak-ng has near copies of some voices (steph and steph2). Such a family stays in one split.
readonly TEST_VOICES=(Andy Annie f3 linda m3 michel paul travis)
readonly VALID_VOICES=(Mike belinda f5 john m6 quincy)
readonly TRAIN_VOICES=(
  Alex Alicia Andrea Denis Diogo Gene Henrique Hugo Jacky Lee Mario Michael Nguyen adam anika
  antonio aunty benjamin boris caleb david ed edward f1 f2 f4 grandma grandpa gustave iven klatt
  klatt2 m1 m2 m4 m5 m7 m8 marcelo max miguel norbert pablo pedro rob robert steph steph2 victor zac
)
readonly ACCENTS=(en en-us en-gb-scotland en-gb-x-gbclan en-gb-x-rp en-gb-x-gbcwmd en-029)
readonly WORDS=(zero one two three four five six seven eight nine)

fail() {
  echo "synthesize_digits.sh: $2" >&2
  exit "$1"
}

# Given a voice that it lacks, espeak-ng silently uses its default, which would mix the splits.
check_voices() {
  local installed voice
  command -v espeak-ng >/dev/null || fail 1 "espeak-ng is not installed; tools/setup.sh installs it"
  installed=$(espeak-ng --voices=variant)
  for voice in "${TEST_VOICES[@]}" "${VALID_VOICES[@]}" "${TRAIN_VOICES[@]}"; do
    [[ $installed == *"!v/$voice "* ]] ||
      fail 1 "espeak-ng lacks the voice $voice; version 1.51 has it"
  done
}

# plan_takes FIRST_TAKE LAST_TAKE VOICE... prints espeak-ng's arguments, a line for each clip.
plan_takes() {
  local first=$1 last=$2 voice take digit accent speed pitch setting=$1
  shift 2
  for voice in "$@"; do
    for ((take = first; take <= last; take++)); do
      # Each stride is coprime to its range, so the settings spread evenly, and alike on every run.
      setting=$((setting + 1))
      accent=${ACCENTS[setting % ${#ACCENTS[@]}]}
      speed=$((130 + setting * 31 % 81))
      pitch=$((30 + setting * 17 % 41))
      for digit in "${!WORDS[@]}"; do
        echo "-v $accent+$voice -s $speed -p $pitch" \
          "-w ${digit}_espeak-${voice}_$take.wav ${WORDS[digit]}"
      done
    done
  done
}

readonly USAGE="usage: tools/synthesize_digits.sh OUT"
if [[ ${1-} == -h || ${1-} == --help ]]; then
  echo "$USAGE"
  exit 0
fi
[[ $# -eq 1 && -n $1 && $1 != -* ]] || fail 2 "$USAGE"
check_voices
mkdir -p "$1"
cd "$1"

# -z leaves out the pause that follows a sentence.
{
  plan_takes 0 4 "${TEST_VOICES[@]}"
  plan_takes 5 7 "${VALID_VOICES[@]}"
  plan_takes 8 11 "${TRAIN_VOICES[@]}"
} | xargs -L 1 -P "$(nproc)" espeak-ng -z

echo "Synthesised digits in $1: ${#TRAIN_VOICES[@]} voices to train on," \
  "${#VALID_VOICES[@]} to validate and ${#TEST_VOICES[@]} to test." >&2
