"""Holds the manual to the code."""

import re
import textwrap
import unittest

from programs import BIN, LIB, SOURCE, InFolder, mpirun, run

PAGES = [*SOURCE.glob("README.md"), *sorted(SOURCE.glob("docs/*.md"))]


def programs():
    """Each block of C that has a main function, with where it starts."""
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^ *```c\n(.*?)^ *```$", text, re.M | re.S):
            if re.search(r"\bint main\s*\(", block[1]):
                line = text.count("\n", 0, block.start(1)) + 1
                yield page, line, textwrap.dedent(block[1])


class Programs(InFolder):
    def test_each_compiles_and_runs(self):
        found = list(programs())
        self.assertTrue(found)
        source, program = self.folder / "shown.c", self.folder / "shown"
        for page, line, code in found:
            with self.subTest(page=page.name, line=line):
                source.write_text(f'#line {line} "{page}"\n{code}')
                compiler = "mpicc.openmpi" if "mpi.h>" in code else "cc"
                flags = ["-Wall", "-Wextra", "-Werror", f"-I{SOURCE}/include", f"-L{LIB}"]
                libraries = ["-leccl", "-lm", *["-lOpenCL"] * ("<CL/" in code)]
                run(compiler, *flags, source, "-o", program, *libraries)
                run(*mpirun(2), program, cwd=self.folder, LD_LIBRARY_PATH=LIB)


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
