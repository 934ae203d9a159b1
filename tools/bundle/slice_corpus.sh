#!/usr/bin/env bash
# Copies the first utterances of a prepared corpus, with their audio, into a folder that can be moved.
set -euo pipefail

fail() {
  echo "slice_corpus.sh: $1" >&2
  exit 2
}

(($# == 3)) || fail "usage: $0 PREPARED_DIR OUT_DIR BYTES"
command -v jq >/dev/null || fail "jq is missing"
readonly source=$1 out=$2 total_bytes=$3

# Reads and writes lines of "audio path, tab, JSON" while the audio fits the budget. Utterances may
# share a file.
copy_audio() {
  local split=$1 bytes_left=$2 path json
  local -A copies=()
  while IFS=$'\t' read -r path json; do
    [[ $path == /* ]] || path=$source/$path
    if [[ -z ${copies[$path]:-} ]]; then
      [[ -f $path ]] || fail "$split.jsonl names $path, which is missing"
      bytes_left=$((bytes_left - $(stat -L -c %s "$path")))
      ((bytes_left >= 0)) || break
      copies[$path]=$split/${#copies[@]}-${path##*/}
      cp -L "$path" "$out/${copies[$path]}"
    fi
    printf '%s\t%s\n' "${copies[$path]}" "$json"
  done
}

slice() {
  local split=$1 bytes=$2 lines
  lines=$(jq -r '"\(.audio_filepath)\t\(tojson)"' "$source/$split.jsonl") ||
    fail "cannot read $source/$split.jsonl"
  mkdir -p "$out/$split"
  copy_audio "$split" "$bytes" <<<"$lines" |
    jq -Rc 'split("\t") as [$path, $json] | $json | fromjson | .audio_filepath = $path' \
      >"$out/$split.jsonl"
  [[ -s $out/$split.jsonl ]] || fail "no utterance of $split.jsonl fits in $bytes bytes"
}

slice train $((total_bytes * 6 / 8))
slice valid $((total_bytes / 8))
slice test $((total_bytes / 8))
# As much as a simulator can get through.
head -n 2 "$out/train.jsonl" >"$out/tiny.jsonl"
