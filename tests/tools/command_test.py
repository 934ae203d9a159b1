#!/usr/bin/env python3
"""Runs the built command as a user would, from recordings to an error rate.

python3 tests/tools/command_test.py build/bin/ocd
"""

import json
import shutil
from pathlib import Path
from statistics import fmean

from recordings import write_digit
from workspace import COMPARE, LEARNERS, TRAIN, WorkspaceTest, main, parse_lines, read_lines

COMMANDS = ["prepare", "train", "compare", "decode", "evaluate", "score", "oracle"]

RELEASED_RUN = Path(__file__).resolve().parent / "run_0.1.0"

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


def losses(run: str) -> list[float]:
    return [line["loss"] for line in read_lines(f"{run}/metrics.jsonl") if "loss" in line]


class CommandTest(WorkspaceTest):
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
        self.assertIn("already reached", self.ocd(f"{TRAIN} --out run --resume").stderr)

    def test_a_run_of_the_first_release_decodes_and_resumes_as_it_did_there(self) -> None:
        shutil.copytree(RELEASED_RUN, "old")
        decoded = self.ocd("decode old data/test.jsonl --device cpu").stdout
        self.assertEqual(decoded.split()[:4], ["test-00000", "o" * 18, "test-00001", "o" * 28])
        self.ocd(
            "train old/config.json --train data/train.jsonl --valid data/valid.jsonl --out old"
            " --resume --device cpu --set train.steps=103 --set train.log_every=1"
        )
        for found, released in zip(losses("old"), (1.053705, 1.371691, 1.335468), strict=True):
            self.assertAlmostEqual(found, released, places=4)

    def test_each_learner_trains_with_losses_of_its_own(self) -> None:
        for name in LEARNERS:
            self.ocd(f"{TRAIN} --out {name} --set learner.name={name} --set learner.beta_steps=10")
        self.assertEqual(len({tuple(losses(name)) for name in LEARNERS}), len(LEARNERS))

    def test_init_starts_from_the_weights_of_a_run(self) -> None:
        self.ocd(f"{TRAIN} --out warm --init run --set optimizer.learning_rate=1e-12 --set seed=2")
        scores = [
            parse_lines(self.ocd(f"decode {run} clips/2_ann_0.wav --json --device cpu").stdout)[0]
            for run in ("run", "warm")
        ]
        self.assertAlmostEqual(*(line["hypotheses"][0]["score"] for line in scores), delta=1e-5)

    def test_compare_tabulates_what_evaluate_gives_for_each_run(self) -> None:
        compare = f"{COMPARE} --out table --learners mle,ocd --seeds 2"
        heading, _, *rows = self.ocd(compare).stdout.splitlines()
        table = json.loads(self.ocd(f"{compare} --json").stdout)
        self.assertEqual(
            heading, "| Learner | valid CER % | valid WER % | test CER % | test WER % |"
        )
        for name, row in zip(("mle", "ocd"), rows, strict=True):
            evaluate = "evaluate table/{}-seed{} data/valid.jsonl --json --device cpu"
            rates = [json.loads(self.ocd(evaluate.format(name, n)).stdout)["cer"] for n in (1, 2)]
            self.assertEqual(table[name]["valid"]["cer"]["seeds"], rates)
            self.assertIn(f"| {name} | {100 * fmean(rates):.2f} ± ", row)

    def test_a_second_comparison_trains_nothing(self) -> None:
        compare = f"{COMPARE} --out twice --learners ocd"
        first = self.ocd(compare)
        log = read_lines("twice/ocd-seed1/metrics.jsonl")
        second = self.ocd(compare)
        self.assertEqual(second.stdout, first.stdout)
        self.assertIn("step 10/20", first.stderr)
        self.assertNotIn("step 10/20", second.stderr)
        self.assertEqual(read_lines("twice/ocd-seed1/metrics.jsonl"), log)

    def test_a_stopped_comparison_ends_like_an_unbroken_one(self) -> None:
        compare = f"{COMPARE} --set train.validate_every=10 --json"
        self.ocd(f"{compare} --out stopped --learners mle --set train.steps=10")
        before = read_lines("stopped/mle-seed1/metrics.jsonl")
        resumed = self.ocd(f"{compare} --out stopped --learners mle,ocd")
        unbroken = self.ocd(f"{compare} --out unbroken --learners mle,ocd")
        self.assertEqual(resumed.stdout, unbroken.stdout)
        self.assertEqual(losses("stopped/mle-seed1"), losses("unbroken/mle-seed1"))
        # The lines hold timings, which training again would change.
        self.assertEqual(read_lines("stopped/mle-seed1/metrics.jsonl")[: len(before)], before)

    def test_decode_ranks_hypotheses_and_attends_alike_for_wav_and_flac(self) -> None:
        for name in ("a.wav", "b.flac"):
            write_digit(Path(name), 1, 0.3)
        decode = "decode run a.wav b.flac --device cpu --beam 4"
        wav, flac = parse_lines(self.ocd(f"{decode} --n-best 3 --attention").stdout)
        self.assertEqual(wav | {"id": "b"}, flac)

        scores = [hypothesis["score"] for hypothesis in wav["hypotheses"]]
        self.assertEqual(len(scores), 3)
        self.assertEqual(scores, sorted(scores, reverse=True))
        self.assertEqual(
            "".join(wav["tokens"]).removesuffix("</s>").split(), wav["pred_text"].split()
        )
        self.assertEqual([round(sum(row), 4) for row in wav["attention"]], [1] * len(wav["tokens"]))
        self.assertEqual(
            self.ocd(f"{decode} --trn").stdout.split(),
            f"{wav['pred_text']} (a) {flac['pred_text']} (b)".split(),
        )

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

    def test_score_reads_each_format_that_decode_prints(self) -> None:
        inputs = "run data/test.jsonl --device cpu --beam 3 --min-length 2"
        evaluated = self.ocd(f"evaluate {inputs}").stdout
        for flag, file in (("--trn", "heard.trn"), ("--json", "heard.jsonl")):
            with self.subTest(flag):
                Path(file).write_text(self.ocd(f"decode {inputs} {flag}").stdout)
                self.assertEqual(self.ocd(f"score data/test.jsonl {file}").stdout, evaluated)

    def test_score_reports_speakers_and_a_second_system(self) -> None:
        rows = read_lines("data/test.jsonl")
        Path("silent.txt").write_text("".join(f"{row['id']}\n" for row in rows))
        score = "score data/test.jsonl data/test.jsonl --against silent.txt --speakers"
        report = json.loads(self.ocd(f"{score} --json").stdout)
        speakers = [(row["speaker"], row["utterances"], row["wer"]) for row in report["speakers"]]
        self.assertEqual(speakers, [("ann", len(rows), 0)])
        self.assertEqual(report["against"]["bootstrap"]["wer"]["difference"], -1)
        self.assertIn("WER difference -100.00 points", self.ocd(score).stdout)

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
                self.assertIn(f"  ocd {command} ", result.stdout.partition("\nExample")[2])
                self.assertEqual(result.stderr, "")

    def test_bad_usage_or_input_exits_with_2_and_names_the_cause(self) -> None:
        causes = {
            "": "Usage",
            "transcribe": "transcribe",
            "prepare timit clips other": "fsdd",
            "prepare fsdd nowhere other": "nowhere",
            "train digits": "--train",
            f"{TRAIN} --out run": "--resume",
            f"{TRAIN} --out other --set train.step=1": "train.step",
            f"{TRAIN} --out other --init run --set decoder.hidden=4": "decoder.hidden",
            f"{COMPARE} --out other --learners ocd,searn": "searn",
            "decode run data/test.jsonl --beam 2 --n-best 3": "--n-best",
            "decode run data/test.jsonl --trn --json": "--trn",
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
    main()
