"""eccl-perf --device, on the toy device and on OpenCL."""

import unittest

from programs import LIB
from test_perf import Run, launch

TOY = str(LIB / "libeccl_device_toy.so")


class Devices(unittest.TestCase):
    def test_each_flow_is_checked_beside_its_baseline(self):
        for name, baseline in (
            ("reduce_scatter", "mpi"),
            ("gather", "plain"),
            ("sendrecv", "plain"),
        ):
            with self.subTest(name):
                flags = f"-b 24 -e 96K -f 4096 -n 1 -w 0 --device {TOY} --compare {baseline}"
                run = Run(f"{name} {flags}", ranks=2)
                self.assertEqual(run.report["device"], TOY)
                self.assertEqual(len(run.results), 2)
                for each in run.measurements():
                    self.assertEqual((each["wrong"], each[baseline]["wrong"]), (0, 0))

    def test_opencl(self):
        flags = "-b 3M -e 3M -n 1 --device opencl"
        run = Run(f"all_reduce {flags}", ranks=2, ECCL_FORCE_STAGING=1)
        self.assertEqual([each["wrong"] for each in run.measurements()], [0, 0])

    def test_errors_are_named(self):
        for flags, text in (
            ("--device absent", "libeccl_device_absent.so"),
            ("--compare plain", "needs --device"),
        ):
            process = launch(f"reduce -b 8 -e 8 {flags}".split(), ranks=1, status=None)
            self.assertNotEqual(process.returncode, 0)
            self.assertIn(text, process.stderr)


if __name__ == "__main__":
    unittest.main()
