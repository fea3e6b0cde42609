"""Checks the manual against the code."""

import re
import textwrap
import unittest

from programs import BIN, LIB, SOURCE, InFolder, mpirun, run

PAGES = [*SOURCE.glob("README.md"), *sorted(SOURCE.glob("docs/*.md"))]
FLAGS = ["-Wall", "-Wextra", "-Werror", f"-I{SOURCE}/include"]

# A block of bare statements becomes the body of this function.
SURROUNDINGS = """#include <eccl.h>
extern ecclComm_t comm;
extern char *buffer;
extern size_t bytes, counts[], offsets[];
extern int peer, steps;
void shown(void)"""


def blocks():
    """Yields each block of C, with its page and first line."""
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^ *```c\n(.*?)^ *```$", text, re.M | re.S):
            line = text.count("\n", 0, block.start(1)) + 1
            yield page, line, textwrap.dedent(block[1])


class Programs(InFolder):
    def compile(self, code, *flags, compiler="cc"):
        source = self.folder / "shown.c"
        source.write_text(code)
        run(compiler, *FLAGS, source, *flags, cwd=self.folder)

    def check_program(self, code):
        compiler = "mpicc.openmpi" if "mpi.h>" in code else "cc"
        libraries = [f"-L{LIB}", "-leccl", "-lm", *["-lOpenCL"] * ("<CL/" in code)]
        self.compile(code, "-o", "shown", *libraries, compiler=compiler)
        run(*mpirun(2), self.folder / "shown", cwd=self.folder, LD_LIBRARY_PATH=LIB)

    def check_adaptor(self, code):
        self.compile(code, "-shared", "-fPIC", "-o", "libeccl_device_acme.so")
        run(*mpirun(2), BIN / "on_device", "acme", LD_LIBRARY_PATH=self.folder)

    def test_each_compiles_and_a_whole_one_runs(self):
        found = list(blocks())
        self.assertTrue(found)
        for page, line, text in found:
            with self.subTest(page=page.name, line=line):
                code = f'#line {line} "{page}"\n{text}'
                if re.search(r"\bint main\s*\(", text):
                    self.check_program(code)
                elif "ecclDevicePlugin" in text:
                    self.check_adaptor(code)
                else:
                    self.compile(f"{SURROUNDINGS} {{\n{code}}}\n", "-fsyntax-only")


class Settings(unittest.TestCase):
    def test_the_page_shows_the_table_in_the_code(self):
        output = run(BIN / "eccl-info", ECCL_SOCKET_IFNAME=None)
        table = re.findall(r"^    (ECCL_\w+) +(\S+) +(.*)$", output, re.M)
        page = (SOURCE / "docs/settings.md").read_text().replace("`", "")
        rows = re.findall(r"^\| (ECCL_\w+) \| (.*?) ?\| (.*?) \|", page, re.M)
        self.assertGreater(len(table), 10)
        self.assertEqual(
            [(name, default or "-", meaning) for name, default, meaning in rows], table
        )


if __name__ == "__main__":
    unittest.main()
