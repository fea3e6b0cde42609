"""scripts/check-layers, on small trees of its own."""

import tempfile
import unittest
from pathlib import Path

from programs import SOURCE, run

ROOMS = ["src/api", "src/engine", "src/memory", "src/reduce", "src/base", "include", "perf"]


def check(files, status):
    with tempfile.TemporaryDirectory() as root:
        for name, included in {**{f"{room}/a.h": "stdio.h" for room in ROOMS}, **files}.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(f'\n#include "{included}"\n')
        return run(SOURCE / "scripts/check-layers", root, status=status)


class Layers(unittest.TestCase):
    def test_down_and_sideways_pass(self):
        files = {"src/api/b.c": "base/a.h", "src/reduce/b.c": "memory/a.h", "tools/b.c": "a.h"}
        self.assertEqual(check(files, 0), "")

    def test_up(self):
        for source, included in {
            "src/engine/deep/b.c": "api/a.h",
            "src/base/b.h": "../engine/a.h",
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

    def test_a_circle(self):
        files = {"src/memory/b.c": "reduce/a.h", "src/reduce/b.c": "memory/a.h"}
        self.assertIn("circle: src/memory, src/reduce", check(files, 1))

    def test_a_new_room(self):
        self.assertIn("src/attic is in no layer", check({"src/attic/b.c": "base/a.h"}, 1))


if __name__ == "__main__":
    unittest.main()
