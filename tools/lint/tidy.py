#!/usr/bin/env python3
"""Runs clang-tidy over the files of a compilation database, many at a time.

Nearly all of clang-tidy's time goes on the system's headers, so files with the same flags are
joined and share them. They are joined as text, not by #include, because some checks read only the
main file. Exits 1 if there is a finding.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_FILES = 24
# readability-duplicate-include forgets what it has seen at an #undef.
SEPARATOR = "\n#undef OCD_NEXT_FILE\n"
# Flags that tell targets apart, and nothing that a check could see.
IDLE_FLAG = re.compile(r"-O[1-3s]|-fPI[CE]|-W.*")
# After clang-format, a declaration at namespace scope starts in the first column.
DECLARED_NAME = re.compile(
    r"^(?:struct|class|enum class|enum|using|concept) (?!namespace )(\w+)(?![\w:])"
    r"|^(?!namespace |template )\w.*?[ *&](?!__)(\w+)(?:[({\[;]| =)",
    re.MULTILINE,
)
# What one file would force on those after it.
LEAKS = re.compile(r"^(#define|using namespace) ", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]

    @classmethod
    def parse(cls, entry: dict[str, str]) -> "Source":
        flags = shlex.split(entry["command"])[1:]
        for option in ("-o", "-c"):
            index = flags.index(option)
            del flags[index : index + 2]
        return cls(Path(entry["file"]), tuple(f for f in flags if not IDLE_FLAG.fullmatch(f)))

    @cached_property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8") + SEPARATOR

    @cached_property
    def names(self) -> set[str]:
        return {kind or other for kind, other in DECLARED_NAME.findall(self.text)}

    def can_follow(self, other: "Source") -> bool:
        return not (self.names & other.names or LEAKS.search(other.text))


Batch = list[Source]


def make_batches(sources: list[Source]) -> list[Batch]:
    """The longest come first, so that the cores finish together."""
    by_flags: dict[tuple[str, ...], list[Batch]] = defaultdict(list)
    for source in sorted(sources, key=lambda one: (bool(LEAKS.search(one.text)), one.path)):
        batches = by_flags[source.flags]
        for batch in batches:
            if len(batch) < MOST_FILES and all(map(source.can_follow, batch)):
                batch.append(source)
                break
        else:
            batches.append([source])
    return sorted((batch for group in by_flags.values() for batch in group), key=len, reverse=True)


def join(batch: Batch) -> str:
    """Numbers each file's namespace aliases, or misc-unused-alias-decls would confuse them."""
    texts = [source.text for source in batch]
    for index in range(1, len(texts)):
        for alias in re.findall(r"^namespace (\w+) =", texts[index], re.MULTILINE):
            uses = rf"(?<![\w:]){alias}(?=::)|(?<=namespace ){alias}\b"
            texts[index] = re.sub(uses, f"{alias}{index}", texts[index])
    return "".join(texts)


def locate(batch: Batch, line: int) -> str:
    """The file and line that a line of the joined text came from."""
    for source in batch[:-1]:
        length = source.text.count("\n")
        if line <= length:
            return f"{source.path}:{line}"
        line -= length
    return f"{batch[-1].path}:{line}"


def lint(program: str, batch: Batch) -> str:
    """The findings, or nothing."""
    with tempfile.NamedTemporaryFile(suffix=batch[0].path.suffix) as joined:
        joined.write(join(batch).encode())
        joined.flush()
        command = [program, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", joined.name]
        result = subprocess.run(
            [*command, "--", *batch[0].flags], capture_output=True, text=True, check=False
        )
    if result.returncode == 0:
        return ""
    if "[clang-diagnostic-error]" in result.stdout and len(batch) > 1:
        print(f"These do not compile together, and are split: {describe(batch)}", file=sys.stderr)
        half = len(batch) // 2
        return lint(program, batch[:half]) + lint(program, batch[half:])
    if not result.stdout:
        return f"{program} exited with {result.returncode} on {describe(batch)}\n{result.stderr}"
    place = re.compile(rf"{re.escape(joined.name)}:(\d+)")
    return place.sub(lambda match: locate(batch, int(match[1])), result.stdout)


def describe(batch: Batch) -> str:
    return " ".join(source.path.name for source in batch)


def read_sources(database: Path, pattern: str) -> list[Source]:
    """Leaves out the files that CMake wrote."""
    sources = {entry["file"]: Source.parse(entry) for entry in json.loads(database.read_text())}
    return [
        source
        for source in sources.values()
        if not source.path.is_relative_to(database.resolve().parent)
        and re.search(pattern, os.path.relpath(source.path, ROOT))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="clang-tidy")
    parser.add_argument("database", type=Path, help="compile_commands.json, with clang's flags")
    parser.add_argument("regex", nargs="?", default="", help="read only the paths that match")
    arguments = parser.parse_args()
    try:
        batches = make_batches(read_sources(arguments.database, arguments.regex))
    except re.error as error:
        parser.error(f"'{arguments.regex}' is not a regular expression: {error}")
    if not batches:
        parser.error(f"no .cpp or .cu file matches '{arguments.regex}'")

    status = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(lambda batch: lint(arguments.program, batch), batches):
            print(findings, end="", flush=True)
            status |= bool(findings)
    return status


if __name__ == "__main__":
    sys.exit(main())
