#!/usr/bin/env python3
"""Checks that joining files for clang-tidy neither hides a finding nor makes one up."""

import json
import re
import sys
import tempfile
import unittest
from pathlib import Path

from workspace import execute

SCRIPT = Path(__file__).resolve().parents[2] / "tools/lint/tidy.py"
PREAMBLE = '#include "shared.hpp"\nnamespace alias = shared;\n'


def findings(bodies: list[str], status: int) -> list[str]:
    """Each body goes at line 3 of a file that is named by its index."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "shared.hpp").write_text("#pragma once\nnamespace shared { int value(); }\n")
        entries = []
        for index, body in enumerate(bodies):
            file = folder / f"{index}.cpp"
            file.write_text(PREAMBLE + body)
            entries.append({"file": str(file), "command": f"c++ -I{folder} -o unused -c {file}"})
        database = folder / "build/compile_commands.json"
        database.parent.mkdir()
        database.write_text(json.dumps(entries))
        output = execute([sys.executable, SCRIPT, "clang-tidy-19", database], status).stdout
    found = re.findall(r"/(\d\.cpp:\d+):\d+: error: .*\[([a-z-]+)", output)
    return sorted(f"{place} {check}" for place, check in found)


class TidyTest(unittest.TestCase):
    def test_each_finding_has_its_own_file_and_line(self) -> None:
        bodies = [
            "",
            "int Badly() { return alias::value(); }",
            '#include "shared.hpp"\n#include "shared.hpp"\nint third() { return alias::value(); }',
            "int fourth() { return alias::value(); }",
            "",
        ]
        expected = [
            "0.cpp:2 misc-unused-alias-decls",
            "1.cpp:3 readability-identifier-naming",
            "2.cpp:3 readability-duplicate-include",
            "2.cpp:4 readability-duplicate-include",
            "4.cpp:2 misc-unused-alias-decls",
        ]
        self.assertEqual(findings(bodies, status=1), expected)

    def test_files_may_define_the_same_name(self) -> None:
        foreseen = "static int same() { return alias::value(); }"
        indented = f"  {foreseen}"
        self.assertEqual(findings([foreseen, foreseen, indented], status=0), [])

    def test_a_file_that_does_not_compile_fails(self) -> None:
        bodies = ["int first() { return alias::value(); }", "int second = alias::value() + absent;"]
        self.assertIn("1.cpp:3 clang-diagnostic-error", findings(bodies, status=1))


if __name__ == "__main__":
    unittest.main()
