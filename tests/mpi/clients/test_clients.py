"""Other projects' programs, which must report the same with the MPI bridge as without it.

scripts/test-mpi-clients runs this. The applications get two ranks, on which a sum has only one
order, so their numbers must agree to the last digit.
"""

import os
import re
import shutil
import sysconfig
import tempfile
import unittest
from pathlib import Path

from programs import LIB, hydra, mpirun, run

HERE = Path(__file__).resolve().parent


class Client(unittest.TestCase):
    def compare(self, launcher, command, results, inputs=(), bridge="libeccl_mpi.so", **settings):
        """`results` is a pattern for what must be equal.

        Returns that, and the share that the bridge served of the calls with several ranks.
        """
        found = []
        for preload in ("", LIB / bridge):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                for each in inputs:
                    shutil.copy(each, folder)
                settings |= {"ECCL_DEBUG": "info", "ECCL_DEBUG_FILE": folder / "eccl.log"}
                words = [*launcher, "env", f"LD_PRELOAD={preload}", *command]
                output = run(*words, cwd=folder, timeout=900, OMP_NUM_THREADS=1, **settings)
                output += "".join(path.read_text() for path in folder.glob("hpccoutf.txt"))
                found.append(re.findall(results, output, re.M))
                log = (folder / "eccl.log").read_text() if preload else ""
        self.assertTrue(found[0], output)
        self.assertEqual(found[1], found[0])
        counts = re.search(r"served (\d+) of (\d+) collective calls; (\d+) of the rest", log)
        served, calls, on_one_rank = map(int, counts.groups())
        print(f"{self.id()}: {len(found[0])} results are equal; {counts[0]} had one rank")
        self.assertGreater(served, 0)
        return found[0], served / (calls - on_one_rank)


class Mpi4py(Client):
    MODULES = [
        "test_cco_buf",
        "test_cco_vec",
        "test_cco_obj",
        "test_cco_buf_inter",
        "test_cco_obj_inter",
        "test_msgzero",
        "test_op",
        "test_comm",
        "test_comm_inter",
        "test_comm_topo",
        "test_attributes",
        "test_errhandler",
        "test_exceptions",
        "test_util_pkl5",
    ]

    def check(self, launcher, abi, bridge):
        prefix = Path(os.environ["TEST_MPI4PY"])
        command = [prefix / "bin/python", prefix / "test/main.py", "--no-builddir", "--quiet"]
        # The ranks' lines may run into each other, so only words that each rank writes are kept.
        self.compare(
            launcher,
            [*command, *self.MODULES],
            r"(?<=Ran )\d+(?= tests)",
            bridge=bridge,
            MPI4PY_MPIABI=abi,
            LD_LIBRARY_PATH=prefix / "lib",
        )

    def test_open_mpi(self):
        self.check(mpirun(3), "openmpi", "libeccl_mpi.so")

    def test_mpich(self):
        # MPICH spins while it waits, so it gets no more ranks than a small machine has cores.
        self.check(hydra(2), "mpich", "libeccl_mpich.so")


class Hpcc(Client):
    def test_all_benchmarks(self):
        results = r"^(?:Success|\w+_Errors)=.*|PASSED|FAILED|\d+ tests completed.*"
        found, _ = self.compare(mpirun(4), ["hpcc"], results, [HERE / "hpccinf.txt"])
        self.assertIn("Success=1", found)


class Scalapack(Client):
    SOLVERS = [
        "lu",
        "llt",
        "qr",
        "inv",
        "ls",
        "hrd",
        "trd",
        "brd",
        "gblu",
        "dblu",
        "dtlu",
        "pbllt",
        "ptllt",
    ]

    def test_solvers(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # The condition estimator of ScaLAPACK 2.2.1 branches on an uninitialised variable, so its
        # ranks may make different calls.
        for path in Path("/usr/share/scalapack").glob("*.dat"):
            text = re.sub(r"^T(?=\s.*Cond\. Est)", "F", path.read_text(), flags=re.M)
            (folder / path.name).write_text(text)
        programs = Path(
            "/usr/lib", sysconfig.get_config_var("MULTIARCH"), "scalapack/openmpi-tests"
        )
        results = r"\d+ tests (?:completed|skipped).*|\b(?:PASSED|FAILED)\b"
        for name in [precision + solver for solver in self.SOLVERS for precision in "sdcz"]:
            with self.subTest(name):
                self.compare(mpirun(4), [programs / f"x{name}"], results, list(folder.iterdir()))


class Lammps(Client):
    def test_examples(self):
        examples = Path("/usr/share/lammps/examples")
        for name in ("melt", "min", "peptide", "rigid", "balance"):
            with self.subTest(name):
                # Lines of numbers, and the energies of the long format. Neither has a time.
                results = r"^ *\d+(?: +[-+.e\d]+){3,} *$|^(?:TotEng|PotEng|E_coul) .*"
                inputs = [path for path in (examples / name).iterdir() if path.is_file()]
                self.compare(mpirun(2), ["lmp", "-in", f"in.{name}"], results, inputs)


class QuantumEspresso(Client):
    def test_relaxing_silicon(self):
        for pools in (1, 2):
            command = ["pw.x", "-nk", pools, "-in", HERE / "silicon.in"]
            results = r"(?:total energy|Total force) +=.*|P=.*"
            self.assertGreater(self.compare(mpirun(2), command, results)[1], 0.99)


class Cp2k(Client):
    def test_dynamics_of_water(self):
        command = ["cp2k.psmp", "-i", HERE / "water.inp"]
        results = r"ENERGY\| .*|Total energy: .*"
        self.assertGreater(self.compare(mpirun(2), command, results)[1], 0.99)


if __name__ == "__main__":
    unittest.main()
