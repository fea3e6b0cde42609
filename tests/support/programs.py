"""Runs programs as a user would. CTest says where they are; see integration.cmake."""

import os
import shlex
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TEST_BUILD"])
BIN, LIB = BUILD / "bin", BUILD / "lib"

ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("ECCL_")},
    "ECCL_SOCKET_IFNAME": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    # A long message then moves only while its sender is inside MPI.
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # Otherwise mpirun lingers for seconds after a rank has failed.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "UCX_TLS": "self,posix",
    # Otherwise half of a short job's time goes on probing accelerators, the processor and buses.
    "HWLOC_COMPONENTS": "-opencl,-gl,-x86,-linuxio",
    "HWLOC_PLUGINS_PATH": "/dev/null",
}

# An input that never ends. Hydra passes the end of its input on to its proxy, and dies of SIGPIPE
# if a short job's proxy has already gone.
ENDLESS_INPUT, _ = os.pipe()


def execute(command, stderr, status=0, cwd=None, timeout=60, **settings):
    """A status of None accepts any exit status. A setting of None unsets that variable."""
    # An mpirun that ends removes a folder that another mpirun may need, so each gets its own.
    temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    environment = {**ENVIRONMENT, "TMPDIR": temporary.name, **settings}
    with (
        temporary,
        subprocess.Popen(
            [str(word) for word in command],
            cwd=cwd,
            env={name: str(value) for name, value in environment.items() if value is not None},
            stdin=ENDLESS_INPUT,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            # A launcher that is killed outright leaves its ranks behind.
            process.terminate()
            output, errors = process.communicate()
            raise AssertionError(f"{command} hung\n{output}{errors or ''}") from None
    if status is not None and process.returncode != status:
        raise AssertionError(f"{command} ended with {process.returncode}\n{output}{errors or ''}")
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def run(*command, **options):
    """Returns everything that the command wrote to stdout and stderr."""
    return execute(command, subprocess.STDOUT, **options).stdout


def run_apart(*command, **options):
    """Returns the finished process, with its stdout and its stderr."""
    return execute(command, subprocess.PIPE, **options)


def run_concurrently(function, jobs, **options):
    """Calls the function with each job's arguments at the same time, for jobs that mostly wait."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda arguments: function(*arguments, **options), jobs))


def mpirun(ranks):
    return [os.environ["TEST_MPIRUN"], "-n", ranks]


def hydra(ranks):
    return [os.environ["TEST_HYDRA"], "-localhost", "127.0.0.1", "-n", ranks]


def prefix_for_rank(rank, prefix, others=()):
    """A prefix to a launched command, which expands to `prefix` on that rank and else to `others`.

    The launchers' own syntax for this, with a colon, crashes the mpirun of Open MPI 5.0.7.
    """
    this, rest = (f'exec {shlex.join(map(str, words))} "$@"' for words in (prefix, others))
    script = f"if [ ${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} = {rank} ]; then {this}; else {rest}; fi"
    return ["sh", "-c", script, "sh"]


class InFolder(unittest.TestCase):
    """Gives each test class a temporary folder."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
