"""Audio for the tests of the command: a tone stands for each digit."""

import math
import struct
import wave
from pathlib import Path

SAMPLE_RATE = 8000


def crc(data: bytes, polynomial: int) -> bytes:
    bits = polynomial.bit_length() - 1
    remainder = int.from_bytes(data, "big") << bits
    while remainder >> bits:
        remainder ^= polynomial << (remainder.bit_length() - bits - 1)
    return remainder.to_bytes(bits // 8, "big")


def write_flac(path: Path, samples: list[int]) -> None:
    """One uncompressed frame of 16-bit mono, as RFC 9639 lays it out."""
    count = len(samples)
    stream_info = struct.pack(">HH6xQ16x", count, count, SAMPLE_RATE << 44 | 15 << 36 | count)
    header = b"\xff\xf8\x70\x08\x00" + struct.pack(">H", count - 1)
    frame = header + crc(header, 0x107) + b"\x02" + struct.pack(f">{count}h", *samples)
    path.write_bytes(b"fLaC\x80\x00\x00\x22" + stream_info + frame + crc(frame, 0x18005))


def write_wav(path: Path, samples: list[int]) -> None:
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes(struct.pack(f"<{len(samples)}h", *samples))


def write_digit(path: Path, digit: int, seconds: float) -> None:
    radians = 2 * math.pi * 300 * (digit + 1) / SAMPLE_RATE
    samples = [round(8000 * math.sin(radians * i)) for i in range(round(seconds * SAMPLE_RATE))]
    {".flac": write_flac, ".wav": write_wav}[path.suffix](path, samples)
