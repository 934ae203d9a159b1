#!/usr/bin/env python3
"""Runs the built command as a user would, from recordings to an error rate.

python3 tests/tools/command_test.py build/bin/ocd
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from recordings import write_digit

COMMANDS = ["prepare", "train", "decode", "evaluate", "score", "oracle"]
TRAIN = (
    "train digits --train data/train.jsonl --valid data/valid.jsonl --out run --device cpu"
    " --set train.steps=20 --set train.log_every=10 --set train.batch_size=4"
    " --set encoder.hidden=8 --set decoder.hidden=8"
)

# For the reference SUNDAY: a prefix, its distances, their minimum, and the targets.
ORACLE_ROWS = {
    "": ("0123456", 0, "S"),
    "S": ("1012345", 0, "U"),
    "SA": ("2112334", 1, "U N"),
    "SAT": ("3222344", 2, "U N D"),
    "SATR": ("4333345", 3, "U N D A"),
    "SATRA": ("5444434", 3, "Y"),
    "SATRAP": ("6555544", 4, "Y </s>"),
    "SATRAPY": ("7666654", 4, "</s>"),
    "SATU": ("4323345", 2, "N"),
    "SATUR": ("5433445", 3, "N D"),
    "SATURD": ("6544345", 3, "A"),
    "SATURDA": ("7655434", 3, "Y"),
    "SATURDAY": ("8766543", 3, "</s>"),
}


def read_lines(path: str) -> list[Any]:
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


class CommandTest(unittest.TestCase):
    """Its tests share one prepared corpus and one run, in the working folder."""

    binary: Path
    prepared: subprocess.CompletedProcess[str]
    trained: subprocess.CompletedProcess[str]

    @classmethod
    def ocd(cls, arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            [cls.binary, *arguments.split()], capture_output=True, text=True, check=False
        )
        if result.returncode != status:
            raise AssertionError(f"`ocd {arguments}` gave {result.returncode}:\n{result.stderr}")
        return result

    @classmethod
    def setUpClass(cls) -> None:
        Path("clips").mkdir()
        for digit in range(3):
            for take in (0, 5, 8):
                write_digit(Path(f"clips/{digit}_ann_{take}.wav"), digit, 0.1)
        cls.prepared = cls.ocd("prepare fsdd clips data --train 12 --valid 3 --test 5")
        cls.trained = cls.ocd(TRAIN)

    def test_prepare_writes_and_lists_three_splits(self) -> None:
        for split, count in (("train", 12), ("valid", 3), ("test", 5)):
            self.assertIn(f"data/{split}.jsonl", self.prepared.stdout)
            self.assertEqual(len(read_lines(f"data/{split}.jsonl")), count)

    def test_train_sends_plain_lines_to_a_pipe_on_standard_error(self) -> None:
        self.assertEqual(self.trained.stdout, "")
        self.assertIn("step 10/20  loss", self.trained.stderr)
        self.assertIn("valid WER", self.trained.stderr)
        self.assertNotIn("\x1b", self.trained.stderr)

    def test_train_records_its_settings_and_losses(self) -> None:
        self.assertEqual(json.loads(Path("run/config.json").read_text())["encoder"]["hidden"], 8)
        steps = [line["step"] for line in read_lines("run/metrics.jsonl") if "loss" in line]
        self.assertEqual(steps, [10, 20])

    def test_resuming_a_finished_run_succeeds(self) -> None:
        self.assertIn("already reached", self.ocd(f"{TRAIN} --resume").stderr)

    def test_decode_prints_a_line_for_each_input_in_order(self) -> None:
        lines = self.ocd("decode run clips/2_ann_0.wav data/test.jsonl --device cpu").stdout
        self.assertEqual(
            [line.split()[0] for line in lines.splitlines()],
            ["2_ann_0", *(row["id"] for row in read_lines("data/test.jsonl"))],
        )

    def test_scoring_the_decoded_lines_agrees_with_evaluate(self) -> None:
        inputs = "run data/test.jsonl --device cpu"
        Path("heard.txt").write_text(self.ocd(f"decode {inputs}").stdout)
        score = "score data/test.jsonl heard.txt"
        self.assertEqual(self.ocd(score).stdout, self.ocd(f"evaluate {inputs}").stdout)

        scored = json.loads(self.ocd(f"{score} --json").stdout)
        evaluated = json.loads(self.ocd(f"evaluate {inputs} --json").stdout)
        self.assertEqual(scored, {key: evaluated[key] for key in scored})
        words = sum(len(row["text"].split()) for row in read_lines("data/test.jsonl"))
        errors = scored["substitutions"] + scored["deletions"] + scored["insertions"]
        self.assertEqual(scored["reference_words"], words)
        self.assertAlmostEqual(scored["wer"], errors / words)

    def test_oracle_gives_the_worked_examples(self) -> None:
        for hypothesis in ("SATRAPY", "SATURDAY"):
            expected = [
                {
                    "prefix": prefix,
                    "distances": [int(digit) for digit in distances],
                    "min": minimum,
                    "targets": targets.split(),
                }
                for prefix, (distances, minimum, targets) in ORACLE_ROWS.items()
                if hypothesis.startswith(prefix)
            ]
            table = json.loads(self.ocd(f"oracle SUNDAY {hypothesis} --json").stdout)
            self.assertEqual(table, {"rows": expected})

    def test_oracle_takes_a_character_as_a_token(self) -> None:
        rows = json.loads(self.ocd("oracle é語 é --json").stdout)["rows"]
        self.assertEqual([row["targets"] for row in rows], [["é"], ["語"]])

    def test_each_command_is_listed_and_has_help_with_an_example(self) -> None:
        overview = self.ocd("--help").stdout
        for command in COMMANDS:
            with self.subTest(command):
                self.assertIn(f"\n  {command} ", overview)
                result = self.ocd(f"{command} --help")
                self.assertIn(f"  ocd {command} ", result.stdout.partition("Example:")[2])
                self.assertEqual(result.stderr, "")

    def test_bad_usage_or_input_exits_with_2_and_names_the_cause(self) -> None:
        causes = {
            "": "Usage",
            "transcribe": "transcribe",
            "prepare timit clips other": "fsdd",
            "prepare fsdd nowhere other": "nowhere",
            "train digits": "--train",
            TRAIN: "--resume",
            f"{TRAIN} --set train.step=1": "train.step",
            "decode run nowhere.wav --device cpu": "nowhere.wav",
            "decode run data/test.jsonl --device tpu": "tpu",
            "decode data data/test.jsonl": "model.safetensors",
            "evaluate run nowhere.jsonl": "nowhere.jsonl",
            "score data/test.jsonl data/valid.jsonl": "test-00000",
            "oracle SUNDAY": "HYPOTHESIS",
        }
        for arguments, cause in causes.items():
            with self.subTest(arguments):
                result = self.ocd(arguments, status=2)
                self.assertIn(cause, result.stderr)
                self.assertEqual(result.stdout, "")


if __name__ == "__main__":
    CommandTest.binary = Path(sys.argv.pop(1)).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        unittest.main()
