"""eccl-info. Nothing here depends on how fast the machine is."""

import re
import socket
import unittest

from programs import BIN, LIB, SOURCE, hydra, mpirun, prefix_for_rank, run

INFO = BIN / "eccl-info"
HOSTS = SOURCE / "perf/hosts.sh"
NETS = ("10.77.0.", "fd77::")


def sections(**settings):
    """Maps each title to its items, as (is marked, name, the rest)."""
    found = {}
    for text in run(INFO, **settings).split("\n\n")[1:]:
        title, *lines = text.splitlines()
        items = [(line[2] == "*", *[*line[4:].split(None, 1), ""][:2]) for line in lines]
        found[title.split(" (")[0]] = items
    return found


def marked(items):
    return {name for is_marked, name, _ in items if is_marked}


def links(output):
    """Maps each pair of ranks to its transport, latency, bandwidth and remark."""
    rows = re.findall(r"^ +(\d+) +\S+ +(\d+) +\S+ +(\S+) +(\S+) +(\S+) *(.*)$", output, re.M)
    return {(int(a), int(b)): rest for a, b, *rest in rows}


def remarked(output, word):
    return {pair for pair, row in links(output).items() if row[3].startswith(word)}


class Host(unittest.TestCase):
    def test_version(self):
        header = (SOURCE / "include/eccl.h").read_text()
        version = ".".join(re.findall(r"#define ECCL_(?:MAJOR|MINOR|PATCH) (\d+)", header))
        self.assertEqual(run(INFO).splitlines()[0], f"ECCL {version}")

    def test_marks_follow_the_settings(self):
        found = sections(ECCL_TRANSPORT="tcp", ECCL_ALGO="all_reduce:ring")
        self.assertEqual(marked(found["Transports"]), {"tcp"})
        self.assertIn("shm", [name for _, name, _ in found["Transports"]])
        self.assertEqual(marked(found["Network interfaces"]), {"lo"})
        self.assertIn((True, "lo", "127.0.0.1"), found["Network interfaces"])
        self.assertEqual(marked(found["Algorithms"]), {"all_reduce"})
        self.assertEqual(
            marked(found["Settings"]), {"ECCL_TRANSPORT", "ECCL_ALGO", "ECCL_SOCKET_IFNAME"}
        )

    def test_vector_instructions_are_the_processors(self):
        with open("/proc/cpuinfo") as file:
            flags = set(file.read().split())
        usable = marked(sections()["Vector instructions"])
        self.assertIn("portable", usable)
        self.assertEqual("avx2" in usable, "avx2" in flags)
        self.assertEqual("avx512" in usable, "avx512bw" in flags)

    def test_fabric_providers(self):
        providers = sections(ECCL_OFI_PROVIDER="tcp")["Fabric providers"]
        [chosen] = [(name, device) for is_marked, name, device in providers if is_marked]
        # In libfabric 2, the tcp provider needs no ofi_rxm.
        self.assertIn(chosen, [("tcp;ofi_rxm", "lo"), ("tcp", "lo")])
        self.assertGreater(len(providers), 1)
        self.assertFalse(
            marked(sections(ECCL_OFI_PROVIDER="tcp", ECCL_TRANSPORT="shm")["Fabric providers"])
        )

    def test_device_adaptors_work_or_say_why_not(self):
        adaptors = sections()["Device adaptors"]
        self.assertEqual({name for _, name, _ in adaptors}, {"cuda", "opencl"})
        for works, _, reason in adaptors:
            self.assertEqual(works, not reason)

    def test_the_token_is_hidden(self):
        output = run(INFO, ECCL_TOKEN="swordfish")
        self.assertNotIn("swordfish", output)
        self.assertRegex(output, r"\* ECCL_TOKEN +\(hidden\)")

    def test_a_bad_setting_is_named_and_shown(self):
        for name in ("TIMEOUT", "TRANSPORT", "SOCKET_IFNAME", "ALGO", "OFI_PROVIDER"):
            output = run(INFO, status=1, **{f"ECCL_{name}": "pigeon"})
            self.assertRegex(output, f'! .*ECCL_{name} cannot be "pigeon"')
            self.assertRegex(output, rf"\* ECCL_{name} +pigeon")

    def test_command_line(self):
        self.assertIn("--check", run(INFO, "--help"))
        for bad in (["--chuck"], ["check"], ["-t"], ["-t", "0"], ["-t", "nan"], ["-t", "1x"]):
            self.assertIn("--help", run(INFO, *bad, status=2))


class Links(unittest.TestCase):
    def check(self, output, transports):
        self.assertEqual({pair: row[0] for pair, row in links(output).items()}, transports)
        for _, latency, bandwidth, _ in links(output).values():
            self.assertGreater(float(latency), 0)
            self.assertGreater(float(bandwidth), 0)
        self.assertIn("0 broken, 0 unknown", output)

    def test_without_a_launcher(self):
        self.assertIn("One rank has no links", run(INFO, "--check"))

    def test_each_pair_shows_its_own_transport(self):
        apart = prefix_for_rank(2, ["env", "ECCL_HOSTID=apart"])
        output = run(*mpirun(3), *apart, INFO, "--check")
        self.check(output, {(0, 1): "shm", (0, 2): "tcp", (1, 2): "tcp"})

    def test_under_hydra(self):
        self.assertIn("set ECCL_COMM_ID", run(*hydra(2), INFO, "--check", status=1))
        # A bound socket keeps the kernel from giving the port to Hydra, but lets ECCL listen on it.
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{reserved.getsockname()[1]}"
            self.check(run(*hydra(2), INFO, "--check", ECCL_COMM_ID=address), {(0, 1): "shm"})


class Faults(unittest.TestCase):
    def test_wrong_data(self):
        faulty = prefix_for_rank(2, ["env", f"LD_PRELOAD={LIB}/libinfo_corrupt_recv.so"])
        output = run(*mpirun(3), *faulty, INFO, "--check", status=1)
        self.assertEqual(remarked(output, "BROKEN: wrong data"), {(0, 2), (1, 2)})
        self.assertIn("Every broken link leads to rank 2", output)

    def test_a_link_that_stalls_on_long_messages(self):
        faulty = prefix_for_rank(2, ["env", f"LD_PRELOAD={LIB}/libinfo_stall_send.so"])
        output = run(*mpirun(3), *faulty, INFO, "--check", "--timeout", 2, status=1)
        self.assertEqual(remarked(output, "BROKEN"), {(1, 2)}, output)
        self.assertIn("1 broken, 0 unknown", output)


class Hosts(unittest.TestCase):
    """One rank on each of four hosts, which are network namespaces."""

    def check(self, damage, status):
        script = f"""
            {damage}
            for rank in 3 2 1 0; do
              RANK=$rank {HOSTS} on host$rank {INFO} --check --timeout 2 &
            done
            wait $!; echo "status $?"; wait"""
        settings = {"WORLD_SIZE": 4, "ECCL_COMM_ID": "host0:4000", "ECCL_SOCKET_IFNAME": "eth0"}
        settings["ECCL_TOKEN"] = "a-secret-of-the-job"
        output = run(HOSTS, 4, "bash", "-c", script, status=None, **settings)
        if re.search("^Skipped", output, re.M):
            self.skipTest(output)
        self.assertIn(f"status {status}", output)
        self.assertEqual(len(links(output)), 6, output)
        return output

    def test_a_slow_host(self):
        output = self.check(
            "tc qdisc add dev port2 root tbf rate 16mbit burst 32kb latency 50ms", 0
        )
        self.assertLessEqual({(0, 2), (1, 2), (2, 3)}, remarked(output, "SLOW"), output)

    def test_a_link_that_drops_everything(self):
        # The switch passes nothing between two isolated ports.
        output = self.check("for n in 1 2; do bridge link set dev port$n isolated on; done", 1)
        self.assertEqual(remarked(output, "BROKEN"), {(1, 2)}, output)
        self.assertIn("rank 1 on host1 and rank 2 on host2 is broken", output)

    def test_a_host_that_reaches_only_rank_0(self):
        routes = [f"ip -n host3 route add unreachable {net}{n}" for net in NETS for n in (2, 3)]
        output = self.check("; ".join(routes), 1)
        self.assertEqual(remarked(output, "BROKEN"), {(1, 3), (2, 3)}, output)
        self.assertIn("Every broken link leads to rank 3 on host3", output)


if __name__ == "__main__":
    unittest.main()
