"""What users built or stored with a release still works. Its folder here is never edited."""

import json
import re
import shutil
import sys
import unittest
from pathlib import Path

from programs import BIN, LIB, SOURCE, InFolder, mpirun, run

HERE = Path(__file__).parent
HEADERS = "#include <eccl.h>\n#include <eccl_device.h>\n"
VERSION_NAMES = {"ECCL_MINOR", "ECCL_PATCH", "ECCL_VERSION_CODE"}


def fields(value, path=""):
    """Returns the path of every field in a JSON value, with whether it holds text."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}/{key}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    return {(path, isinstance(value, str))}


class Release_0_1(InFolder):
    release = HERE / "0.1"

    def declarations(self):
        text = "".join((self.release / name).read_text() for name in ("eccl.h", "eccl_device.h"))
        return re.sub(r"/\*.*?\*/", "", text, flags=re.S)

    def compile(self, text, include, *flags):
        (self.folder / "source.c").write_text(HEADERS + text)
        run("gcc", "-Werror", "-I", include, *flags, "source.c", cwd=self.folder)

    def test_constants_and_fields_keep_their_values_and_offsets(self):
        text = self.declarations()
        values = re.findall(r"\b(eccl\w+) = ", text) + re.findall(r"#define (\w+) [\w(]", text)
        values = [name for name in values if name not in VERSION_NAMES]
        for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.S):
            plain = re.sub(r"\(\*(\w+)\)\(.*?\)|\[.*?\]", r" \1", body, flags=re.S)
            values += [f"offsetof({name}, {field})" for field in re.findall(r"(\w+) *[,;]", plain)]
        self.assertGreater(len(values), 100)
        lines = "".join(f'printf("{value} %ld\\n", (long)({value}));\n' for value in values)
        outputs = []
        for include in (self.release, SOURCE / "include"):
            self.compile(f"#include <stdio.h>\nint main(void) {{\n{lines}}}\n", include)
            outputs.append(run(self.folder / "a.out"))
        self.assertEqual(*outputs)

    def test_calls_keep_their_prototypes(self):
        calls = re.findall(r"^(?:ecclResult_t |const char \*)eccl[^;]*;", self.declarations(), re.M)
        self.assertGreater(len(calls), 60)
        self.compile("\n".join(calls), SOURCE / "include", "-fsyntax-only")

    def test_a_program_runs_with_its_tuning_file(self):
        program = self.folder / "program"
        library = [f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-leccl"]
        run("mpicc.openmpi", "-I", self.release, HERE / "program.c", "-o", program, *library)
        tuning = self.release / "tuning.txt"
        output = run(*mpirun(2), program, ECCL_TUNING_FILE=tuning, ECCL_DEBUG="info")
        self.assertIn("sum 3 from 1, tag 7, count 3\n", output)
        # The cost model would not choose this on two ranks.
        self.assertIn('runs all_gather of 0 bytes as "bruck"', output)

    def test_benchmark_results_are_read_and_keep_their_fields(self):
        stored = shutil.copy(self.release / "benchmark.json", self.folder / "heap.old.json")
        old = json.loads(stored.read_text())
        ratio = old["summary"]["out_of_place"]["minimum"]
        report = run(sys.executable, SOURCE / "perf/peers_report.py", self.folder)
        self.assertIn(f" ({ratio:.2f} at ", report)

        flags = ["-b", 8, "-e", 8, "-n", 1, "--compare", "mpi", "-J", self.folder / "new.json"]
        run(*mpirun(2), BIN / "eccl-perf", "all_reduce", *flags)
        new = json.loads((self.folder / "new.json").read_text())
        self.assertEqual(new["format_version"], old["format_version"])
        self.assertLessEqual(fields(old), fields(new))


if __name__ == "__main__":
    unittest.main()
