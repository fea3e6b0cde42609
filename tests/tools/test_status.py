"""eccl-info --status. Each class runs in namespaces of its own, so that it sees no other job."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path

from programs import BIN, ENVIRONMENT, SOURCE, mpirun, run

INFO, JOB, HOSTS = BIN / "eccl-info", BIN / "status_job", SOURCE / "perf/hosts.sh"
SUM = "all_reduce(count=409600, float32, sum)"
NOBODY = 65534


@contextlib.contextmanager
def job(scenario, *arguments, size=4, hosts=0, started=None):
    """Yields the processes of the first `started` ranks, which take turns among the hosts."""
    settings = {"WORLD_SIZE": str(size), "ECCL_COMM_ID": "127.0.0.1:4000"}
    if hosts:
        settings.update(ECCL_COMM_ID="host0:4000", ECCL_SOCKET_IFNAME="eth0", ECCL_TOKEN=20 * "x")
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(started or size):
            command = [*on_host(rank % hosts if hosts else None), JOB, scenario, *arguments]
            environment = {**ENVIRONMENT, **settings, "RANK": str(rank)}
            ranks.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
            stack.enter_context(ranks[-1])
            stack.callback(ranks[-1].kill)
        for process in [] if started else ranks:
            assert process.stdout.readline() == b"ready\n"
        yield ranks


def on_host(host):
    return [] if host is None else [HOSTS, "on", f"host{host}"]


def await_status(*parts, host=None):
    """Returns the first text that has all parts, in which T stands for any time."""
    deadline = time.monotonic() + 30
    while True:
        text = re.sub(r"\b[\d.]+ s\b", "T", run(*on_host(host), INFO, "--status"))
        if all(part in text for part in parts):
            return text
        assert time.monotonic() < deadline, f"{parts} are not in\n{text}"
        time.sleep(0.1)


def status_as_json(host=None):
    return json.loads(run(*on_host(host), INFO, "--status", "--json"))


def ranks_as_json(host=None):
    return status_as_json(host)["communicators"][0]["ranks"]


def named(ranks, rank, host=None):
    return f"rank {rank} (pid {ranks[rank].pid} on {host or socket.gethostname()})"


def status_sockets():
    return set(re.findall(r"@(eccl-status-\w+)", Path("/proc/net/unix").read_text()))


class StatusOnOneHost(unittest.TestCase):
    def test_no_job(self):
        self.assertIn("No process of this user", run(INFO, "--status"))
        self.assertEqual(status_as_json()["communicators"], [])

    def test_bad_command_lines(self):
        self.assertIn("--json needs --status", run(INFO, "--json", status=2))
        self.assertIn("exclude each other", run(INFO, "--status", "--check", status=2))

    def test_a_rank_that_is_behind(self):
        with job("behind") as ranks:
            await_status(
                'communicator "job": 4 ranks on 1 host\n'
                f"  3 ranks have waited T in collective 4, {SUM}\n"
                f"  {named(ranks, 3)} is behind: it finished collective 3 T ago\n"
                f"  the others have waited longest for {named(ranks, 3)}: T of T\n"
            )
            time.sleep(1)
            found = ranks_as_json()
        self.assertEqual([rank["state"] for rank in found], [*3 * ["waiting"], "behind"])
        self.assertEqual([rank["pid"] for rank in found], [rank.pid for rank in ranks])
        self.assertEqual(found[0]["call"], f"collective 4, {SUM}")
        self.assertGreater(found[0]["seconds_stalled"], 1)
        self.assertGreater(found[3]["seconds_since_finished"], 1)

    def test_a_message_that_is_never_sent(self):
        with job("message") as ranks:
            await_status(
                "3 ranks have waited T in recv(count=5, float32, peer=3, tag=0)",
                f"{named(ranks, 3)} is behind",
                f"longest for {named(ranks, 3)}",
            )

    def test_a_deadlock_between_communicators(self):
        with job("elsewhere"):
            await_status(
                'T ago; now in communicator "other", collective 1, barrier()',
                "3 ranks have waited T in collective 6",
                'communicator "other": 4 ranks',
                "has waited T in collective 1, barrier()",
            )

    def test_ranks_that_are_gone(self):
        for scenario, parts in {
            "dead": ["{} has died", "failed: "],
            "left": ["{} has left", "3 ranks are not held up"],
        }.items():
            with self.subTest(scenario), job(scenario) as ranks:
                await_status(*(part.format(named(ranks, 3)) for part in parts))

    def test_stopped_ranks(self):
        with job("stopped", size=2) as ranks:
            text = await_status(f"{named(ranks, 1)} does not answer", "has waited T")
            self.assertEqual(text.count("does not answer"), 1)
            ranks[0].send_signal(signal.SIGSTOP)
            await_status(*(f"pid {rank.pid} does not answer" for rank in ranks))

    def test_a_job_that_lacks_a_rank(self):
        with job("behind", size=2, started=1) as ranks:
            await_status(f'"job": pid {ranks[0].pid} has waited T for the other ranks to join')

    def test_names_stay_text(self):
        with job("behind", b'a"\\\n\x1b[2J\xc2\x9b\x7f\xff\xc3\xa9%s', size=1):
            await_status(r'communicator "a\"\\\n\u001b[2J\u009b\u007f' + '\ufffdé%s": 1 rank on')
            name = status_as_json()["communicators"][0]["name"]
        self.assertEqual(name, 'a"\\\n\x1b[2J\x9b\x7f\ufffdé%s')

    def test_askers_that_misbehave_do_no_harm(self):
        with job("slow", size=2) as ranks, contextlib.ExitStack() as stack:
            for name in status_sockets():
                for request in [b"", b"x", 4096 * b"\xff", *8 * [b""]]:
                    asker = stack.enter_context(socket.socket(socket.AF_UNIX))
                    asker.connect(f"\0{name}")
                    asker.sendall(request)
            await_status("2 ranks are not held up")
            self.assertEqual([rank.poll() for rank in ranks], [None, None])


class StatusUnderMpirun(unittest.TestCase):
    def test_a_job_under_mpirun(self):
        command = [*map(str, mpirun(2)), JOB, "behind"]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen(command, env=ENVIRONMENT, **options) as launcher:
            try:
                await_status("2 ranks on 1 host", "is behind")
            finally:
                launcher.terminate()


class StatusOnHosts(unittest.TestCase):
    def test_any_host_shows_all(self):
        with job("behind", size=8, hosts=4) as ranks:
            for host in range(4):
                await_status(
                    'communicator "job": 8 ranks on 4 hosts\n  7 ranks have waited T',
                    f"{named(ranks, 7, 'host3')} is behind",
                    host=host,
                )

    def test_a_host_that_is_cut_off_hides_no_other(self):
        with job("behind", size=4, hosts=4) as ranks:
            await_status("3 ranks have waited", host=0)
            run("ip", "link", "set", "port1", "nomaster")
            try:
                parts = [f"{named(ranks, 1, 'host1')} does not answer", "2 ranks (0, 2) have"]
                await_status(*parts, "is behind", host=0)
            finally:
                run("ip", "link", "set", "port1", "master", "switch")

    def test_a_slow_rank_stands_out_in_a_healthy_job(self):
        with job("slow", size=4, hosts=2) as ranks:
            await_status(
                "4 ranks are not held up", f"longest for {named(ranks, 3, 'host1')}", host=0
            )
            self.assertEqual({rank["state"] for rank in ranks_as_json(host=0)}, {"running"})

    def test_a_backlog_of_queries_dies_down(self):
        def packets():
            ports = json.loads(run("ip", "-json", "-statistics", "link"))
            return sum(port["stats64"]["rx"]["packets"] for port in ports)

        with job("stopped", size=4, hosts=4) as ranks:
            await_status(f"{named(ranks, 3, 'host3')} does not answer", host=0)
            run(*on_host(0), JOB, "ask", "600")
            ranks[3].send_signal(signal.SIGCONT)
            await_status(f"{named(ranks, 3, 'host3')} is behind", host=0)
            for _ in range(20):
                before = packets()
                time.sleep(0.3)
                if packets() - before < 100:
                    return
            self.fail("the ranks keep sending")

    def test_asking_opens_no_port_and_no_connection(self):
        def sockets():
            lines = run(*on_host(0), "ss", "-Htuan", "state", "established", "state", "listening")
            return sorted(line.split()[4:] for line in lines.splitlines())

        with job("message", size=4, hosts=4):
            time.sleep(1)
            before = sockets()
            await_status("3 ranks have waited", host=0)
            self.assertEqual(sockets(), before)


@unittest.skipIf(Path("/proc/self/uid_map").read_text().split()[2] == "1", "there is one user")
class StatusOfUsers(unittest.TestCase):
    def ask_as(self, user, name):
        """Returns how many bytes the process replies with."""
        program = f"""if True:
            import os, socket
            os.setuid({user})
            with socket.socket(socket.AF_UNIX) as asker:
                asker.connect("\\0{name}")
                try:
                    asker.sendall(24 * b"x")
                    print(len(asker.recv(99)))
                except ConnectionError:
                    print(0)"""
        return int(run(sys.executable, "-c", program))

    def test_another_user_gets_nothing(self):
        with job("behind", size=1):
            (name,) = status_sockets()
            self.assertGreater(self.ask_as(0, name), 0)
            self.assertEqual(self.ask_as(NOBODY, name), 0)

    def test_another_users_socket_is_not_believed(self):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("\0eccl-status-0000000000000001")
            os.seteuid(NOBODY)
            try:
                listener.listen()
            finally:
                os.seteuid(0)
            self.assertIn("No process of this user", run(INFO, "--status"))


if __name__ == "__main__":
    if "TEST_HAS_HOSTS" not in os.environ:
        os.execve(HOSTS, [HOSTS, "4", *sys.orig_argv], {**os.environ, "TEST_HAS_HOSTS": "1"})
    unittest.main()
