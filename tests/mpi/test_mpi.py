"""<eccl_mpi.h> and the preloaded bridge, under two MPIs and with third-party programs."""

import re
import shutil
import sys
import unittest
from pathlib import Path

from programs import (
    BIN,
    BUILD,
    LIB,
    InFolder,
    hydra,
    mpirun,
    prefix_for_rank,
    run,
    run_concurrently,
)

HERE = Path(__file__).parent
BRIDGE = LIB / "libeccl_mpi.so"
SHORT_SLEEP = LIB / "libshort_sleep.so"


def preloaded(*libraries):
    return ["env", f"LD_PRELOAD={':'.join(map(str, libraries or [BRIDGE]))}", "ECCL_DEBUG=info"]


def served(output):
    [counts] = re.findall(r"served (\d+) of (\d+) collective calls", output)
    return tuple(map(int, counts))


def seen_by_tool(output):
    [counts] = re.findall(r"saw (\d+) inits, (\d+) barriers, (\d+) scans and (\d+) frees", output)
    return tuple(map(int, counts))


def expected(output):
    return tuple(map(int, re.search(r"expected (\d+) of (\d+)", output).groups()))


class WithAnyMPI:
    def unmodified(self, cases, ranks=None, **settings):
        launch = self.launch(ranks or self.ranks)
        program = BIN / f"unmodified{self.suffix}"
        # With mixed datatypes, Open MPI's tuned all-gather picks two algorithms at once and hangs.
        settings["OMPI_MCA_coll"] = "^tuned"
        return run(*launch, *preloaded(self.bridge), program, *cases.split(), **settings)

    def check(self, cases, **options):
        output = self.unmodified(cases, **options)
        self.assertEqual(served(output), expected(output))
        self.assertGreater(served(output)[0], 0)
        return output

    def test_results_are_those_of_mpi(self):
        self.check("data_movement odd_buffers overlaps reductions gathered_reductions declined")

    def test_communicators_threads_and_waits(self):
        cases = "communicators delete_callbacks threads progress late_rank clean_up"
        self.check(cases, ECCL_TIMEOUT=0.05)

    def test_errors_reach_the_handler_and_later_calls_work(self):
        output = self.check("errors later_calls random_errors")
        self.assertIn("count=2", output)
        self.assertIn("different amounts of data", output)
        self.assertIn("not committed", output)

    def test_init_from_mpi(self):
        run(*self.launch(3), BIN / f"init_from_mpi{self.suffix}", "ranks", "progress", "errors")

    def test_mpi_calls_stay_out_of_the_programs_groups(self):
        program = BIN / f"init_from_mpi{self.suffix}"
        output = run(*self.launch(self.ranks), *preloaded(self.bridge), program, "groups")
        self.assertEqual(served(output), expected(output))

    def run_with_prefixes(self, first, others, cases, **options):
        command = [BIN / f"unmodified{self.suffix}", *cases.split()]
        prefix = prefix_for_rank(0, first, others)
        return run(*self.launch(self.ranks), *prefix, *command, **options)

    def test_a_rank_without_the_bridge_ends_the_job(self):
        bridged = preloaded(self.bridge, SHORT_SLEEP)
        sides = [(bridged, []), ([], bridged)]
        jobs = [(*each, case) for each in sides for case in ("sum", "no_match")]
        for output in run_concurrently(self.run_with_prefixes, jobs, status=1):
            self.assertIn("LD_PRELOAD on every rank", output)
            self.assertNotRegex(output, r"rank \d failed")

    def test_unequal_settings_leave_everything_to_mpi(self):
        bridged = preloaded(self.bridge)
        settings = ["ECCL_TRANSPORT=tcp", "ECCL_TIMEOUT=soon"]
        jobs = [(bridged, [*bridged, setting], "sum") for setting in settings]
        for output in run_concurrently(self.run_with_prefixes, jobs):
            self.assertEqual(served(output), (0, 1))
            self.assertIn("MPI keeps its collectives", output)

    def test_an_mpi_that_takes_device_pointers_on_any_rank_keeps_everything(self):
        bridged = preloaded(self.bridge)
        cuda_aware = preloaded(self.bridge, LIB / "libcuda_aware_mpi.so")
        driver = f"LD_LIBRARY_PATH={BUILD}/tests/device/mock"
        jobs = [
            ([*cuda_aware, driver], bridged, "sum"),
            (bridged, [*bridged, "MPICH_GPU_SUPPORT_ENABLED=1"], "sum"),
            ([*bridged, "MPICH_GPU_SUPPORT_ENABLED=0"], bridged, "sum"),
        ]
        queried, set_on_others, off = run_concurrently(self.run_with_prefixes, jobs)
        self.assertIn("takes device pointers, as MPIX_Query_cuda_support says", queried)
        self.assertIn("takes device pointers, as another rank says", set_on_others)
        self.assertEqual([served(each)[0] for each in (queried, set_on_others, off)], [0, 0, 1])

    def tool(self, name="tool"):
        return LIB / f"libmpi_{name}{self.suffix}.so"

    def with_tool(self, libraries, cases, **settings):
        command = [BIN / f"unmodified{self.suffix}", *cases.split()]
        return run(*self.launch(2), *preloaded(*libraries), *command, **settings)

    def test_a_later_tool_sees_all_that_mpi_runs_and_may_start_slowly(self):
        cases = "release_tool declined progress"
        output = self.with_tool([self.bridge, self.tool()], cases, TOOL_WAITS=1)
        self.assertEqual(served(output), expected(output))
        self.assertEqual(seen_by_tool(output), (1, 0, 1, 2))
        self.assertIn(f"{self.tool()} comes after the MPI bridge", output)

    def test_an_earlier_tool_is_named(self):
        output = self.with_tool([self.tool(), self.bridge], "declined progress")
        self.assertEqual(seen_by_tool(output), (1, 2, 1, 2))
        self.assertRegex(output, f"warn.*{self.tool().name} defines .*LD_PRELOAD")

    def test_an_earlier_tool_on_one_rank_leaves_everything_to_mpi(self):
        first = preloaded(self.tool("barrier_tool"), self.bridge)
        output = self.run_with_prefixes(first, preloaded(self.bridge), "sum progress")
        self.assertEqual(served(output)[0], 0)
        self.assertIn("MPI keeps all collectives", output)

    def check_fortran(self, name, *tools):
        program = BIN / f"{name}{self.suffix}"
        output = run(*self.launch(self.ranks), *preloaded(self.bridge, *tools), program)
        self.assertEqual(served(output), (17, 21))
        return output

    def test_fortran(self):
        inits, _, scans, frees = seen_by_tool(self.check_fortran("fortran", self.tool()))
        self.assertEqual((inits, scans, frees), (1, 1, 1))

    def test_fortran_2008(self):
        self.check_fortran("fortran_2008")


class OpenMPI(WithAnyMPI, InFolder):
    launch, ranks, suffix, bridge = staticmethod(mpirun), 3, "", BRIDGE

    def test_spawned_processes_need_no_bridge(self):
        self.check("spawn", ranks=2, OMPI_MCA_btl="self,tcp", OMPI_MCA_btl_tcp_if_include="lo")

    def test_an_asynchronous_init_may_return_late(self):
        libraries = [self.bridge, self.tool(), SHORT_SLEEP]
        output = self.with_tool(libraries, "sum", TOOL_IS_LATE=1, OMPI_MCA_async_mpi_init=1)
        self.assertEqual(served(output), (1, 1))

    def test_over_tcp(self):
        jobs = [["data_movement odd_buffers progress"], ["later_calls"]]
        run_concurrently(self.check, jobs, ranks=5, ECCL_TRANSPORT="tcp")

    def test_encryption_between_hosts_is_off_unless_it_is_set(self):
        first, others = ([*preloaded(), f"ECCL_HOSTID={host}"] for host in "ab")
        jobs = [([*first, f"ECCL_ENCRYPTION={value}"], others, "sum") for value in ("off", "on")]
        off, on = run_concurrently(self.run_with_prefixes, jobs)
        self.assertEqual(served(off), (1, 1))
        self.assertEqual(served(on), (0, 1))
        self.assertIn("differ in ECCL_ENCRYPTION", on)

    def test_a_bad_setting_leaves_everything_to_mpi(self):
        output = self.unmodified("odd_buffers", ECCL_TRANSPORT="pigeon")
        self.assertEqual(served(output), (0, expected(output)[1]))
        self.assertIn('ECCL_TRANSPORT cannot be "pigeon"', output)
        self.assertIn("MPI keeps its collectives", output)

    def test_it_is_silent_and_may_be_preloaded_into_the_launcher(self):
        output = run(*mpirun(2), BIN / "unmodified", "odd_buffers", LD_PRELOAD=BRIDGE)
        self.assertRegex(output, r"\Aexpected \d+ of \d+\n\Z")


class MPICH(WithAnyMPI, InFolder):
    # MPICH spins while it waits, so more ranks than cores would take minutes.
    launch, ranks, suffix, bridge = staticmethod(hydra), 2, "_mpich", LIB / "libeccl_mpich.so"

    def test_large_count_barriers_meet_plain_ones(self):
        self.check("large_counts", ranks=3)

    def test_a_session_beside_the_world(self):
        self.check("session")

    def test_a_bridge_for_another_mpi_says_so(self):
        for bridge, program in ((BRIDGE, "unmodified_mpich"), (self.bridge, "unmodified")):
            output = run(*preloaded(bridge), BIN / program, status=1)
            self.assertIn("build the bridge with the program's MPI", output)

    def test_a_module_with_another_mpi_is_refused_only_if_it_starts_mpi(self):
        script = "import ctypes, sys; sys.exit([*map(ctypes.CDLL, sys.argv[1:])][-1].use_mpi())"
        modules = [LIB / "libmpi_module.so", LIB / "libmpi_module_mpich.so"]
        output = run(*preloaded(), sys.executable, "-c", script, modules[1], status=1)
        self.assertIn("build the bridge with the program's MPI", output)
        output = run(*preloaded(self.bridge), sys.executable, "-c", script, *modules)
        self.assertEqual(served(output), (0, 1))


class Applications(InFolder):
    def test_conjugate_gradient(self):
        for ranks, side in ((1, 8), (3, 20)):
            output = run(*mpirun(ranks), BIN / "conjugate_gradient", side)
            self.assertIn("The solutions agree", output)
            self.assertRegex(output, r"ECCL \d\d+ iterations")

    def test_the_fortran_example_is_the_same_on_any_number_of_ranks(self):
        for ranks in (1, 3):
            self.assertEqual(
                run(*mpirun(ranks), BIN / "heat"), "heat 100.000, peak 2.523 in cell 40\n"
            )

    def test_eccl_perf_with_its_own_error_handler(self):
        def count_barriers(*flags):
            trace = self.folder / "trace.json"
            perf = [BIN / "eccl-perf", "broadcast", "-b", "1M", "-e", "1M", "-n", 1, "-w", 0]
            run(*mpirun(2), *preloaded(), *perf, "--compare", "mpi", *flags, ECCL_TRACE_FILE=trace)
            return trace.read_text().count('"barrier"')

        # The bridge ends long calls with a barrier only if the handler may return.
        self.assertGreater(count_barriers("--errhandler"), count_barriers())

    def test_hpcc(self):
        shutil.copy(HERE / "clients/hpccinf.txt", self.folder)
        output = run(
            *mpirun(4), *preloaded(), "hpcc", cwd=self.folder, OMP_NUM_THREADS=1, timeout=400
        )
        report = (self.folder / "hpccoutf.txt").read_text()
        self.assertIn("\nSuccess=1\n", report)
        self.assertNotIn("FAILED", report)
        count, total = served(output)
        self.assertGreater(count, total / 2)

    def test_mpi4py(self):
        # Debian's package is for Debian's interpreter, which may not be running this test.
        is_here = not run(sys.executable, "-c", "import mpi4py", status=None)
        program = [sys.executable if is_here else "/usr/bin/python3", HERE / "with_mpi4py.py"]
        log = self.folder / "log"
        plain = run(*mpirun(4), *program)
        self.assertEqual(len(plain.splitlines()), 4)
        self.assertEqual(run(*mpirun(4), *preloaded(), *program, ECCL_DEBUG_FILE=log), plain)
        self.assertGreater(served(log.read_text())[0], 140)


if __name__ == "__main__":
    unittest.main()
