#!/usr/bin/env python3
"""Draws each plot of tools/plot.py from a tiny run. It needs matplotlib.

build/venv/bin/python tests/tools/plot_test.py build/bin/ocd
"""

import re
import sys
from pathlib import Path

from workspace import COMPARE, Result, WorkspaceTest, execute, main

SCRIPT = Path(__file__).resolve().parents[2] / "tools/plot.py"


class PlotTest(WorkspaceTest):
    def plot(self, arguments: str, status: int = 0) -> Result:
        name, *rest = arguments.split()
        return execute([sys.executable, SCRIPT, name, "--ocd", self.binary, *rest], status)

    def labels(self, arguments: str) -> list[str]:
        """matplotlib puts each label in a comment, before the outlines of its letters."""
        self.plot(f"{arguments} --out picture.svg")
        return re.findall(r"<!-- (.*) -->", Path("picture.svg").read_text())

    def test_curves_join_the_seeds_of_a_learner(self) -> None:
        self.ocd(f"{COMPARE} --out table --learners mle --seeds 2")
        labels = self.labels("curves table run")
        self.assertIn("mle (mean and range of 2 seeds)", labels)
        self.assertIn("run", labels)

    def test_beam_has_a_tick_for_each_width(self) -> None:
        labels = self.labels("beam data/valid.jsonl run --beams 3,1 --device cpu")
        self.assertEqual(labels[:3], ["1", "3", "Beam width"])

    def test_attention_is_of_the_chosen_utterance(self) -> None:
        labels = self.labels("attention run data/valid.jsonl --id valid-00001 --device cpu")
        self.assertIn("Where the decoder listens as it transcribes valid-00001", labels)

    def test_oracle_draws_text_that_is_not_valid_as_mathematics(self) -> None:
        self.plot(r"oracle $\no{$ $^^$")
        self.assertEqual(Path("oracle.png").read_bytes()[:4], b"\x89PNG")

    def test_bad_input_exits_with_2_and_names_the_cause(self) -> None:
        causes = {
            "curves data": "metrics.jsonl",
            "beam nowhere.jsonl run --device cpu": "nowhere.jsonl",
            "attention run data/valid.jsonl --id nobody --device cpu": "nobody",
            "oracle a b --out picture.gif": ".png or .svg",
            "oracle a b --ocd nowhere": "--ocd",
        }
        for arguments, cause in causes.items():
            with self.subTest(arguments):
                self.assertIn(cause, self.plot(arguments, status=2).stderr)


if __name__ == "__main__":
    main()
