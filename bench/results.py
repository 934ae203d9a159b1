"""The results of one run, from files in Google Benchmark's JSON. The peers write that too."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

CHECK = "check"  # A peer's variant that is not timed: it must reproduce our results in fp32.
CPU_PREFIX = "cpu-"  # Of the family of a case that ran on the CPU.


@dataclass(frozen=True)
class Result:
    """One case, named FAMILY/SHAPE.../WHO:VARIANT. All but the last part names its work."""

    family: str
    shape: tuple[str, ...]
    who: str
    variant: str
    fields: dict[str, Any]

    @classmethod
    def parse(cls, fields: dict[str, Any], prefix: str) -> "Result":
        family, *shape, implementation = fields["name"].split("/iterations:")[0].split("/")
        who, variant = implementation.split(":")
        return cls(prefix + family, tuple(shape), who, variant, fields)

    @property
    def work(self) -> str:
        return "/".join([self.family, *self.shape])

    @property
    def implementation(self) -> str:
        return f"{self.who}:{self.variant}"

    @property
    def name(self) -> str:
        return f"{self.work}/{self.implementation}"

    @property
    def trouble(self) -> str:
        return str(self.fields.get("error_message", ""))

    @property
    def timed(self) -> bool:
        return not self.trouble and self.variant != CHECK

    @property
    def microseconds(self) -> float:
        return float(self.fields["real_time"])

    def per_second(self, counter: str) -> float:
        return float(self.fields[counter]) / self.microseconds * 1e6


Group = list[Result]  # Cases that do the same work.
Groups = dict[tuple[str, ...], Group]  # By shape.


def best(group: Group, who: str, variant: str = ".*") -> Result | None:
    """The fastest whose variant matches a regular expression."""
    matches = [
        one for one in group if one.timed and one.who == who and re.fullmatch(variant, one.variant)
    ]
    return min(matches, key=lambda one: one.microseconds, default=None)


def ours_of(group: Group) -> Result | None:
    """What the library picks for itself, where that was tried. Otherwise its fastest strategy."""
    picks = any(one.who == "ocd" and one.variant.startswith("auto") for one in group)
    return best(group, "ocd", "auto.*" if picks else ".*")


def read(path: Path) -> tuple[dict[str, Any], list[Result]]:
    """The context and the cases, also from a program that was stopped before it closed the file."""
    text = path.read_text()
    try:
        document = json.loads(text)
    except json.JSONDecodeError:
        ends = [match.end() for match in re.finditer(r"\n    }|\"benchmarks\": \[", text)]
        if not ends:
            return {}, []
        document = json.loads(text[: ends[-1]] + "]}")
    context = document["context"]
    prefix = CPU_PREFIX if context.get("device_kind") == "cpu" else ""
    runs = [run for run in document["benchmarks"] if run["run_type"] == "iteration"]
    return context, [Result.parse(run, prefix) for run in runs]


@dataclass(frozen=True)
class Run:
    devices: list[str]
    results: list[Result]
    absences: dict[str, str]  # Why a family may lack cases.

    @classmethod
    def read(cls, paths: list[Path], absences: dict[str, str]) -> "Run":
        files = [read(path) for path in paths if path.exists()]
        devices = {context["device"]: None for context, _ in files if "device" in context}
        return cls(list(devices), [one for _, results in files for one in results], absences)

    @cached_property
    def works(self) -> dict[str, Group]:
        works: dict[str, Group] = defaultdict(list)
        for result in self.results:
            works[result.work].append(result)
        return dict(works)

    def groups(self, family: str) -> Groups:
        """Only the cases that were timed."""
        groups: Groups = defaultdict(list)
        for result in self.results:
            if result.family == family and result.timed:
                groups[result.shape].append(result)
        return dict(groups)
