"""Runs eccl-perf under mpirun, as a user would. Nothing here depends on how fast it is."""

import json
import statistics
import tempfile
import unittest
from pathlib import Path

from programs import BIN, LIB, mpirun, run_apart, run_concurrently

CORRUPT_ALL_REDUCE = LIB / "libperf_corrupt_all_reduce.so"
PLACEMENTS = ("out_of_place", "in_place")


def launch(arguments, ranks=3, preload=None, **options):
    wrapper = ["env", f"LD_PRELOAD={preload}"] if preload else []
    return run_apart(*mpirun(ranks), *wrapper, BIN / "eccl-perf", *arguments, **options)


class Run:
    """A run's table and JSON report."""

    def __init__(self, arguments, **launch_options):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            process = launch([*arguments.split(), "-J", path], **launch_options)
            self.report = json.loads(path.read_text())
        self.text = process.stdout
        self.rows = [line.split() for line in self.text.splitlines() if not line.startswith("#")]
        self.results = self.report["results"]

    def column(self, key):
        return [result[key] for result in self.results]

    def measurements(self):
        return [result[key] for result in self.results for key in PLACEMENTS if result[key]]


class Collectives(unittest.TestCase):
    # On three ranks: the blocks in a size, bus over algorithm bandwidth, and the placements.
    SHAPES = {
        "all_reduce": (1, 4 / 3, 2),
        "reduce": (1, 1, 2),
        "scan": (1, 1, 2),
        "exscan": (1, 1, 2),
        "broadcast": (1, 1, 2),
        "all_gather": (3, 2 / 3, 2),
        "reduce_scatter": (3, 2 / 3, 2),
        "all_to_all": (3, 2 / 3, 2),
        "gather": (3, 2 / 3, 2),
        "scatter": (3, 2 / 3, 2),
        "all_gather_v": (3, 2 / 3, 2),
        "reduce_scatter_v": (3, 2 / 3, 2),
        "all_to_all_v": (3, 2 / 3, 2),
        "gather_v": (3, 2 / 3, 2),
        "scatter_v": (3, 2 / 3, 2),
        "sendrecv": (1, 1, 1),
        "ping_pong": (1, 2, 1),
    }

    def test_each_is_right_in_both_libraries(self):
        for name, (blocks, bus_factor, placements) in self.SHAPES.items():
            with self.subTest(name):
                run = Run(f"{name} -b 8 -e 64K -f 20 -n 2 -w 1 -c 3 --compare mpi")
                counts = [size // 4 // blocks for size in (8, 160, 3200, 64000)]
                self.assertEqual(run.column("count"), counts)
                self.assertEqual(run.column("size"), [count * 4 * blocks for count in counts])
                self.assertEqual(len(run.measurements()), len(counts) * placements)
                for each in run.measurements():
                    self.assertEqual((each["wrong"], each["mpi"]["wrong"]), (0, 0))
                last = run.measurements()[-1]
                algbw = run.results[-1]["size"] / last["time_us"] / 1000
                self.assertAlmostEqual(last["algbw_gb_per_s"] / algbw, 1, places=3)
                self.assertAlmostEqual(last["busbw_gb_per_s"] / algbw, bus_factor, places=3)

    def test_barrier_has_one_line_whatever_the_sizes(self):
        run = Run("barrier -b 8 -e 1M -f 2 -d all -n 2 --compare mpi")
        self.assertEqual(run.column("size"), [0])
        self.assertIsNotNone(run.report["summary"]["out_of_place"])


class Elements(unittest.TestCase):
    def test_every_type_with_every_reduction(self):
        run = Run("all_reduce -b 9000 -e 9000 -d all -o all -n 1 -w 0")
        self.assertEqual(len(set(run.column("type"))), 17)
        self.assertEqual(len(set(run.column("redop"))), 10)
        self.assertEqual(run.report["summary"]["wrong"], 0)

    def test_more_ranks_than_float8_can_count(self):
        run = Run("all_reduce -b 3000 -e 3000 -d f8e5m2 -o all -n 1 -w 0", ranks=9)
        self.assertEqual(run.report["summary"]["wrong"], 0)

    def test_says_what_mpi_lacks(self):
        run = Run("all_reduce -b 256 -e 256 -d all -o all -n 1 -w 0 --compare mpi", ranks=2)
        narrow_floats = ("half", "bfloat16", "f8e4m3", "f8e5m2")
        for result, row in zip(run.results, run.rows, strict=True):
            lacking = result["type"] in narrow_floats or result["redop"] in ("avg", "mulsum")
            self.assertEqual(result["out_of_place"]["mpi"] is None, lacking, row)
            self.assertEqual("MPI has no such reduction" in " ".join(row), lacking, row)


class Sweeps(unittest.TestCase):
    def test_long_flags_fixed_steps_and_all_roots(self):
        run = Run(
            "Broadcast --minbytes 0 --maxbytes 2k --stepbytes 1K --iters 3 --warmup_iters 0"
            " --datatype int8 --op max --root all --check 1"
        )
        lines = list(zip(run.column("root"), run.column("size"), strict=True))
        self.assertEqual(lines, [(root, size) for root in range(3) for size in (0, 1024, 2048)])
        for each in run.measurements():
            self.assertEqual((each["rounds"], each["calls_per_turn"]), (1, 3))

    def test_root_rotates_only_in_a_comparison_without_a_root(self):
        for flags, root in (("", 0), ("--compare mpi", -1), ("--compare mpi -r 2", 2)):
            self.assertEqual(Run(f"reduce -b 8 -e 8 -n 2 {flags}").column("root"), [root])

    def test_zero_copy_buffers(self):
        run = Run("all_reduce -b 8 -e 512K -f 256 -n 1 -R 1")
        self.assertEqual([each["wrong"] for each in run.measurements()], [0] * 6)

    def test_brief_run_that_reads_its_results(self):
        run = Run("gather -b 96 -e 96K -f 1024 --brief --read-result --compare mpi")
        self.assertEqual([each["wrong"] for each in run.column("out_of_place")], [0, 0])
        self.assertEqual(run.column("in_place"), [None, None])

    def test_one_rank_and_nccl_tests_spelling(self):
        run = Run("alltoallv -b 0 -e 4 -f 4 -d char -n 1", ranks=1)
        self.assertEqual(run.report["collective"], "all_to_all_v")
        self.assertEqual(run.column("size"), [0, 1, 4])


class FlagsOfNcclTests(unittest.TestCase):
    def test_every_flag_is_taken(self):
        run = Run(
            "allreduce -b 1KiB -e 0.5M -f 512 -g 1 -t 1 -n 2 -m 3 -N 2 -a 1 -z 1 -T 60 -u 1 -S 1"
            " -M 1 -I 1 -K 1 -p 1 -y 1 -C 1 -x 2 -V 16 -G 0 -D 0 -R 2 --compare mpi"
        )
        self.assertEqual(run.column("size"), [1024, 512 * 1024] * 2)
        self.assertEqual(run.report["summary"]["wrong"], 0)
        self.assertRegex(" ".join(run.rows[0][17:]), r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$")
        self.assertEqual(run.text.count("99th percentile"), 8)
        self.assertIn("Peak resident memory", run.text)

    def test_each_average_is_a_time(self):
        for average in range(4):
            run = Run(f"reduce -b 8 -e 8 -n 2 -a {average}", ranks=2)
            self.assertGreater(min(each["time_us"] for each in run.measurements()), 0)

    def test_calls_are_aggregated_in_groups(self):
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder, "trace.json")
            launch(
                ["scan", "-b", "8", "-e", "8", "-n", "1", "-w", "0", "-m", "5"],
                ranks=2,
                ECCL_TRACE_FILE=trace,
            )
            self.assertIn('"group":5', trace.read_text())

    def test_gpus_and_threads_become_ranks_without_a_launcher(self):
        process = run_apart(
            BIN / "eccl-perf",
            *["all_reduce", "-b", "8", "-e", "8", "-n", "1", "-g", "2", "-t", "2"],
        )
        self.assertIn("all_reduce on 4 ranks", process.stdout)


class Output(unittest.TestCase):
    def test_comparison(self):
        run = Run("all_reduce -b 8 -e 32K -f 4096 --compare mpi", ranks=2)
        self.assertEqual((run.report["format_version"], run.report["ranks"]), (1, 2))
        self.assertEqual([len(row) for row in run.rows], [17, 17])
        self.assertEqual(run.rows[0][:5], ["8", "2", "float", "sum", "-1"])
        self.assertGreaterEqual(min(each["rounds"] for each in run.measurements()), 11)
        for placement, column in zip(PLACEMENTS, (14, 16), strict=True):
            ratios = [each["mpi"]["ratio"] for each in run.column(placement)]
            summary = run.report["summary"][placement]
            mean = statistics.geometric_mean(ratios)
            self.assertAlmostEqual(summary["geometric_mean"] / mean, 1, places=3)
            self.assertEqual(summary["minimum"], min(ratios))
            self.assertAlmostEqual(float(run.rows[0][column]), ratios[0], delta=0.02)
        self.assertEqual(run.text.count("geometric mean"), 2)

    def test_alone_and_unchecked(self):
        run = Run("all_gather -b 96 -e 96 -n 1 -c 0")
        (row,) = run.rows
        self.assertEqual((len(row), row[8], row[12]), (13, "N/A", "N/A"))
        self.assertIsNone(run.report["summary"]["wrong"])
        self.assertIsNone(run.results[0]["in_place"]["mpi"])


class CommandLine(unittest.TestCase):
    ERRORS = {
        "": "name a collective",
        "all_reduse": "unknown collective 'all_reduse'",
        "reduce --fast": "unknown flag '--fast'",
        "reduce --errhandler=1": "unknown flag '--errhandler=1'",
        "reduce -b": "-b needs a value",
        "reduce -b 8Q": "-b takes a size",
        "reduce -b 2K -e 1K": "is above the last",
        "reduce -g 8": "ask for 8 ranks in each process",
        "reduce -G 1": "-G must be 0",
        "reduce -T soon": "-T takes seconds",
        "reduce -i 0": "-i must be above 0",
        "reduce -r 2": "-r takes a whole number from 0 to 1",
        "reduce -d quad": "unknown type 'quad'",
        "reduce -o bxor": "type float has no reduction bxor",
        "reduce --compare gloo": "--compare takes 'mpi'",
        "reduce -J /dev/null/results.json": "cannot write",
        "--tune /dev/null/tuning.txt": "cannot write",
        "--tune sendrecv": "sendrecv cannot be tuned",
        "--tune -d all": "--tune takes one type",
    }

    def test_an_error_is_explained_once(self):
        jobs = [[arguments.split()] for arguments in self.ERRORS]
        processes = run_concurrently(launch, jobs, ranks=2, status=2)
        for process, message in zip(processes, self.ERRORS.values(), strict=True):
            self.assertEqual(process.stderr.count(message), 1, process)

    def test_help_is_printed_once(self):
        process = launch(["--help"], ranks=2)
        self.assertEqual(process.stdout.count("Usage:"), 1)


class Tuning(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def launch(self, arguments, **options):
        return launch(arguments.split(), ranks=2, cwd=self.folder, **options)

    def rules(self, name):
        heading, *lines = (self.folder / name).read_text().splitlines()
        self.assertEqual(heading, "eccl-tuning 1")
        return [line.split() for line in lines if line and not line.startswith("#")]

    def test_the_library_runs_what_was_chosen(self):
        settings = {"ECCL_TUNING_FILE": "eccl-tuning.txt"}
        table = self.launch("-e 32K -f 64 -n 1 --tune", **settings).stdout
        rules = self.rules("eccl-tuning.txt")
        self.assertEqual(len({rule[0] for rule in rules}), 13)
        self.assertEqual({tuple(rule[1:3]) for rule in rules}, {("2", "1")})

        for collective in ("all_reduce", "all_gather_v"):
            lines = table.split(f"# {collective},")[1].split("#\n")[0].splitlines()
            names, *rows = (line.lstrip("#").split() for line in lines[1:])
            for row in rows:
                times = [float(time) for time in row[1:-1]]
                self.assertLessEqual(float(row[names.index(row[-1])]), 1.05 * min(times) + 0.002)
            self.launch(
                f"{collective} -b 8 -e 32K -f 64 -n 1 -w 0",
                ECCL_TRACE_FILE="trace.json",
                **settings,
            )
            events = json.loads((self.folder / "trace.json").read_text())
            calls = [event["args"] for event in events if event["name"] == collective]
            ran = {call["bytes"]: call["algorithm"] for call in calls}
            self.assertEqual([ran[size] for size in (8, 512, 32768)], [row[-1] for row in rows])

    def test_sizes_outside_the_sweep_are_left_to_the_library(self):
        self.launch("--tune mine all_gather -b 2K -e 2K -n 1", ECCL_TRANSPORT="tcp")
        first, last = self.rules("mine")
        self.assertEqual(first[:4], ["all_gather", "2", "2", "1K"])
        self.assertEqual(last, ["all_gather", "2", "2", "2K", "auto"])

    def test_a_wrong_result_leaves_the_earlier_file(self):
        (self.folder / "mine").write_text("earlier")
        arguments = "all_reduce --tune=mine -e 8 -n 1"
        process = self.launch(arguments, status=1, preload=CORRUPT_ALL_REDUCE)
        self.assertIn("wrong elements", process.stderr)
        self.assertEqual((self.folder / "mine").read_text(), "earlier")


class WrongResults(unittest.TestCase):
    def test_one_wrong_bit_on_one_rank_fails_the_run(self):
        arguments = "all_reduce -b 8 -e 32K -f 64 -n 1 --compare mpi"
        run = Run(arguments, status=1, preload=CORRUPT_ALL_REDUCE)
        for each in run.measurements():
            self.assertEqual((each["wrong"], each["mpi"]["wrong"]), (1, 0))
        self.assertIn("# Wrong elements: 6 FAILED", run.text)


if __name__ == "__main__":
    unittest.main()
