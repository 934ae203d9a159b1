#!/usr/bin/env python3
"""Checks the filterbank against kaldi-native-fbank, with no dither, on the audio files given.

    pip install kaldi-native-fbank
    cmake --build build --target filterbank_driver
    python tests/parity/filterbank.py build/bin/filterbank_driver speech/*.flac

Both sides get the same samples. For each rate and size, it prints the worst difference in log
energy once Kaldi's values are raised to our noise floor, then how many were raised and by how much.
It exits 1 if a difference is over the tolerance.
"""

import argparse
import io
import itertools
import math
import struct
import subprocess
import sys
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import kaldi_native_fbank as kaldi  # type: ignore[import-not-found, import-untyped, unused-ignore]

# Both sides use fp32, whose rounding shows in a quiet bin of a loud frame.
TOLERANCE = 2e-2
PCM16_SCALE = 32768


def read_array(stream: io.BytesIO) -> Sequence[float]:
    (count,) = struct.unpack("q", stream.read(8))
    return array("f", stream.read(4 * count))


def kaldi_features(samples: Sequence[float], rate: int, bins: int) -> Iterator[float]:
    options = kaldi.FbankOptions()
    options.frame_opts.samp_freq = rate
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = bins
    filterbank = kaldi.OnlineFbank(options)
    filterbank.accept_waveform(rate, [PCM16_SCALE * sample for sample in samples])
    filterbank.input_finished()
    for frame in range(filterbank.num_frames_ready):
        yield from map(float, filterbank.get_frame(frame))


def check(driver: Path, files: list[Path], rate: int, bins: int) -> bool:
    count, worst = 0, 0.0
    rises: list[float] = []
    for file in files:
        stream = io.BytesIO(subprocess.check_output([driver, file, str(rate), str(bins)]))
        samples, floors, features = (read_array(stream) for _ in range(3))
        pairs = zip(features, kaldi_features(samples, rate, bins), strict=True)
        for (ours, theirs), floor in zip(pairs, itertools.cycle(floors)):
            difference = abs(ours - max(theirs, floor))
            worst = max(worst, math.inf if math.isnan(difference) else difference)
            if theirs < floor:
                rises.append(floor - theirs)
        count += len(features)
    passed = count > 0 and worst <= TOLERANCE
    print(
        f"{'ok' if passed else 'FAILED':6} {rate:5} Hz, {bins} bins: worst {worst:.1e} "
        f"of {count} values; the floor raises {len(rises) / max(count, 1):.3%}, "
        f"by {sum(rises) / max(len(rises), 1):.2f} on average, at most {max(rises, default=0):.2f}"
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("driver", type=Path, help="the filterbank_driver program")
    parser.add_argument("audio", type=Path, nargs="+", help="recordings of speech")
    arguments = parser.parse_args()
    if not arguments.driver.is_file():
        parser.error(f"{arguments.driver} is missing: build the target filterbank_driver")

    cases = itertools.product([8000, 16000], [40, 80])
    results = [check(arguments.driver, arguments.audio, rate, bins) for rate, bins in cases]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
