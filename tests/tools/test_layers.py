"""scripts/check-layers, on small trees of its own."""

import tempfile
import unittest
from pathlib import Path

from programs import SOURCE, run

FOLDERS = [
    "src/api",
    "src/core",
    "src/p2p",
    "src/memory",
    "src/reduce",
    "src/base",
    "include",
    "perf",
]


def check(files, status):
    with tempfile.TemporaryDirectory() as root:
        for name, included in {
            **{f"{folder}/a.h": "stdio.h" for folder in FOLDERS},
            **files,
        }.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(f'\n#include "{included}"\n')
        return run(SOURCE / "scripts/check-layers", root, status=status)


class Layers(unittest.TestCase):
    def test_down_and_sideways_pass(self):
        files = {"src/api/b.c": "base/a.h", "src/reduce/b.c": "memory/a.h", "tools/b.c": "a.h"}
        self.assertEqual(check(files, 0), "")

    def test_up(self):
        for source, included in {
            "src/core/deep/b.c": "api/a.h",
            "src/base/b.h": "../core/a.h",
            "src/api/b.c": "perf/a.h",
            "include/b.h": "base/a.h",
        }.items():
            self.assertRegex(check({source: included}, 1), f"^{source}:2: .* is above")

    def test_a_client_that_reaches_into_the_source(self):
        for source, included in {
            "perf/b.c": "base/a.h",
            "plugins/torch/b.cpp": "../../src/api/a.h",
            "examples/b.c": "src/base/a.h",
        }.items():
            self.assertRegex(check({source: included}, 1), f"^{source}:2: .* include alone")

    def test_collectives_that_include_messages(self):
        self.assertIn("are independent", check({"src/schedule/b.c": "p2p/a.h"}, 1))

    def assert_circle(self, files, members):
        report = check(files, 1).strip().removeprefix("these include each other in a circle: ")
        self.assertEqual(set(report.split(" -> ")), members)

    def test_a_circle_of_folders(self):
        files = {"src/memory/b.c": "reduce/a.h", "src/reduce/b.c": "memory/a.h"}
        self.assert_circle(files, {"src/memory", "src/reduce"})

    def test_a_circle_of_modules_in_one_folder(self):
        files = {
            "src/core/a.c": "core/b.h",
            "src/core/b.h": "core/c.h",
            "src/core/c.h": "stdio.h",
            "src/core/c.c": "core/a.h",
        }
        self.assert_circle(files, {"src/core/a", "src/core/b", "src/core/c"})

    def test_a_source_that_includes_its_own_header(self):
        self.assertEqual(check({"src/core/a.c": "core/a.h"}, 0), "")

    def test_a_new_folder(self):
        self.assertIn("src/attic is in no layer", check({"src/attic/b.c": "base/a.h"}, 1))


if __name__ == "__main__":
    unittest.main()
