"""What the tests of the command share: a temporary folder with a tiny corpus and a run."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recordings import write_digit

LEARNERS = ["ocd", "mle", "scheduled-sampling", "dagger", "oct", "policy-gradient"]
TINY_MODEL = "encoder.hidden=8 decoder.hidden=8 decoder.embedding=8 decoder.attention_width=8"
TINY_RECIPE = "digits --device cpu " + " ".join(
    f"--set {setting}"
    for setting in f"{TINY_MODEL} train.steps=20 train.log_every=10 train.batch_size=4".split()
)
TRAIN = f"train {TINY_RECIPE} --train data/train.jsonl --valid data/valid.jsonl"
COMPARE = f"compare {TINY_RECIPE} --data data"

Result = subprocess.CompletedProcess[str]


def parse_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]


def read_lines(path: str) -> list[Any]:
    return parse_lines(Path(path).read_text())


def execute(command: Sequence[str | Path], status: int) -> Result:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != status:
        raise AssertionError(f"{command} gave {result.returncode}:\n{result.stderr}")
    return result


class WorkspaceTest(unittest.TestCase):
    """Its tests run in a folder that holds clips/, data/ and run/."""

    binary: Path
    prepared: Result
    trained: Result

    @classmethod
    def ocd(cls, arguments: str, status: int = 0) -> Result:
        return execute([cls.binary, *arguments.split()], status)

    @classmethod
    def setUpClass(cls) -> None:
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        os.chdir(folder.name)
        os.environ["OCD_CACHE_DIR"] = f"{folder.name}/cache"
        Path("clips").mkdir()
        for digit in range(3):
            for take in (0, 5, 8):
                write_digit(Path(f"clips/{digit}_ann_{take}.wav"), digit, 0.1)
        cls.prepared = cls.ocd("prepare fsdd clips data --train 12 --valid 3 --test 5")
        cls.trained = cls.ocd(f"{TRAIN} --out run")


def main() -> None:
    """The first argument names the binary, and the rest are unittest's."""
    WorkspaceTest.binary = Path(sys.argv.pop(1)).resolve()
    unittest.main()
