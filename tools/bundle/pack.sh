#!/usr/bin/env bash
# Packs the programs, their libraries and a slice of a corpus for a GPU host with no network.
set -euo pipefail
shopt -s nullglob

readonly max_bytes=$((50 << 20))
readonly corpus_bytes=$((24 << 20))
# The host has these: CUDA's, cuDNN's, glibc's and the C++ runtime.
readonly host_libraries='^(libcu(da|dart|blas|blasLt|dnn.*)|libnv.*|ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s))\.so'

here=$(dirname "$(realpath "$0")")
root=$(realpath "$here/../..")

usage() {
  cat <<END
usage: $0 [--corpus PREPARED_DIR] [--build BUILD_DIR] [--python DIR] OUT.tar.xz

  --corpus  what "ocd prepare" wrote; without it the bundle cannot train
  --build   pack this build as it is, instead of building in build-bundle/
  --python  packages that the host lacks: pip install --no-deps --target DIR pydrobert-pytorch

On the host: tar xf OUT.tar.xz && ocd-bundle/run.sh
END
}

fail() {
  echo "pack.sh: $1" >&2
  exit "${2:-1}"
}

parse_arguments() {
  corpus='' build='' python='' archive=''
  while (($#)); do
    case $1 in
      --corpus | --build | --python)
        [[ -d ${2:-} ]] || fail "$1 needs a folder, found '${2:-}'" 2
        printf -v "${1#--}" %s "$2"
        shift
        ;;
      -h | --help) usage && exit ;;
      -*) fail "unknown option $1" 2 ;;
      *)
        [[ -z $archive ]] || fail "expected one archive, found $archive and $1" 2
        archive=$1
        ;;
    esac
    shift
  done
  [[ $archive ]] || { usage >&2 && exit 2; }
}

build_everything() {
  build=$root/build-bundle
  cmake -S "$root" -B "$build" -DOCD_BUILD_BENCHMARKS=ON -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared
  cmake --build "$build" --parallel "$(nproc)" --target all parity_driver
} >&2

copy_programs() {
  local program
  for program in "$build"/bin/{ocd,*_tests,*_bench,parity_driver}; do
    if [[ -x $program ]]; then
      strip -o "$bundle/bin/${program##*/}" "$program"
    fi
  done
  [[ $(ls "$bundle/bin") ]] || fail "no programs in $build/bin" 2
}

copy_libraries() {
  local name path
  while read -r name path; do
    [[ $name =~ $host_libraries ]] && continue
    [[ -f $path ]] || fail "cannot find the library $name"
    cp -L "$path" "$bundle/lib/$name"
  done < <(ldd "$bundle"/bin/* | awk '$2 == "=>" { print $1, $3 }' | sort -u)
}

copy_scripts() {
  cp "$here/run.sh" "$bundle"
  (cd "$root" && cp --parents -t "$bundle" tools/recipes/*.json bench/*.py tests/parity/*.py)
  [[ -z $python ]] || cp -r "$python" "$bundle/python"
}

write_archive() {
  local size
  # The programs hold the same kernels, which a dictionary larger than any of them stores once.
  tar -C "$staging" -c "${bundle##*/}" | xz --lzma2=preset=2,dict=64MiB >"$staging/archive"
  size=$(stat -c %s "$staging/archive")
  ((size < max_bytes)) || fail "the bundle takes $((size >> 20)) MiB of $((max_bytes >> 20)) allowed"
  mv "$staging/archive" "$archive"
  echo "$archive: $((size >> 10)) KiB, with $(cd "$bundle/bin" && echo *)"
}

parse_arguments "$@"
[[ $build ]] || build_everything

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/ocd-bundle
mkdir -p "$bundle"/{bin,lib}

copy_programs
copy_libraries
copy_scripts
[[ -z $corpus ]] || "$here/slice_corpus.sh" "$corpus" "$bundle/corpus" "$corpus_bytes"
write_archive
