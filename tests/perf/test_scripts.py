"""The scripts around eccl-perf."""

import json
import os
import shutil
import sys
import unittest

from programs import BIN, SOURCE, InFolder, run


class Scripts(InFolder):
    def test_the_demo_runs_and_the_peers_report_reads_its_results(self):
        # A copy of the demo finds this build in place of its own, and a cmake that does nothing.
        shutil.copytree(SOURCE / "scripts", self.folder / "scripts")
        (self.folder / "build/demo").mkdir(parents=True)
        (self.folder / "build/demo/bin").symlink_to(BIN)
        (self.folder / "cmake").symlink_to(shutil.which("true"))
        results = self.folder / "heap.all_reduce.openmpi4.8.json"
        demo = [self.folder / "scripts/demo", "-e", 8, "-n", 1, "-J", results]
        output = run(*demo, PATH=f"{self.folder}:{os.environ['PATH']}")
        self.assertIn("# Wrong elements: 0", output)

        [result] = json.loads(results.read_text())["results"]
        ratio = result["out_of_place"]["mpi"]["ratio"]
        report = run(sys.executable, SOURCE / "perf/peers_report.py", self.folder)
        self.assertIn(f"| `all_reduce` | {ratio:.2f} ({ratio:.2f} at 8 B) |", report)


if __name__ == "__main__":
    unittest.main()
