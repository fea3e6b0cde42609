"""eccl-perf with ranks that it starts itself, in builds with and without MPI."""

import json
import unittest

from programs import BIN, LIB, InFolder, run

WITH_MPI, WITHOUT_MPI = BIN / "eccl-perf", BIN / "eccl-perf-without-mpi"
BRIEF = ("-b", 8, "-e", "64K", "-f", 20, "-n", 100, "-w", 1)


class OwnRanks(InFolder):
    def test_a_sweep(self):
        path = self.folder / "results.json"
        for program, ranks in ((WITH_MPI, 2), (WITHOUT_MPI, 1), (WITHOUT_MPI, 5)):
            output = run(program, "all_reduce", *BRIEF, "--ranks", ranks, "-J", path)
            self.assertEqual(output.count("# Wrong elements: 0 OK"), 1)
            report = json.loads(path.read_text())
            self.assertEqual((report["ranks"], report["mpi_version"]), (ranks, None))
            self.assertEqual([row["size"] for row in report["results"]], [8, 160, 3200, 64000])
            self.assertTrue(all(row["in_place"]["time_us"] > 0 for row in report["results"]))

    def test_tuning(self):
        path = self.folder / "tuning.txt"
        run(WITHOUT_MPI, "--tune", path, "--ranks=3", "gather", "-e", 16, "-n", 2)
        self.assertIn("gather", path.read_text())

    def test_a_wrong_result_fails_the_run(self):
        corrupt = {"LD_PRELOAD": LIB / "libperf_corrupt_all_reduce.so"}
        output = run(WITHOUT_MPI, "--ranks", 3, "all_reduce", *BRIEF, status=1, **corrupt)
        self.assertRegex(output, r"Wrong elements: [1-9]\d* FAILED")

    def test_a_failed_call_ends_all_ranks(self):
        output = run(WITHOUT_MPI, "--ranks", 3, "barrier", status=1, ECCL_TRANSPORT="pigeon")
        self.assertIn("pigeon", output)

    def test_errors_are_printed_once(self):
        for program, arguments, text in (
            (WITHOUT_MPI, "all_reduce", "give the number of ranks"),
            (WITH_MPI, "all_reduce --ranks 2 --compare mpi", "--compare mpi needs"),
            (WITH_MPI, "all_reduce --ranks 2 --errhandler", "--errhandler needs"),
            (WITH_MPI, "all_reduce --ranks 0", "--ranks takes a whole number"),
            (WITH_MPI, "all_reduce --ranks 2x", "--ranks takes a whole number"),
            (WITHOUT_MPI, "all_reduce --ranks", "--ranks needs a value"),
            (WITHOUT_MPI, "reduce --ranks 2 -r 2", "from 0 to 1"),
        ):
            self.assertEqual(run(program, *arguments.split(), status=2).count(text), 1, arguments)
        self.assertEqual(run(WITHOUT_MPI, "--help").count("Usage:"), 1)


if __name__ == "__main__":
    unittest.main()
