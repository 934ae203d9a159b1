"""Audio for the tests of the command: a tone stands for each digit."""

import math
import struct
import wave
from pathlib import Path

SAMPLE_RATE = 8000


def write_digit(path: Path, digit: int, seconds: float) -> None:
    radians = 2 * math.pi * 300 * (digit + 1) / SAMPLE_RATE
    samples = [round(8000 * math.sin(radians * i)) for i in range(round(seconds * SAMPLE_RATE))]
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes(struct.pack(f"<{len(samples)}h", *samples))
