"""Runs a function on several ranks. They are forked, so that PyTorch is imported only once."""

import contextlib
import faulthandler
import functools
import inspect
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from datetime import timedelta
from pathlib import Path

import pytest
import torch.distributed as dist


def run_ranks(function, size, *, backend="eccl", timeout=20, limit=60, killed=()):
    """Calls function(rank, size) in `size` processes, and returns the list of its results.

    Each process is in a default group of `backend` with `timeout` seconds, or in none if `backend`
    is None. All must end within `limit` seconds. The ranks in `killed` must die of SIGKILL.
    """
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            context.Process(
                target=_rank_main, args=(function, rank, size, backend, timeout, folder)
            )
            for rank in range(size)
        ]
        try:
            for process in processes:
                process.start()
            _supervise(processes, folder, limit, killed)
        finally:
            for process in processes:
                if process.is_alive():
                    process.kill()
                    process.join()
                # OpenMP's runtime removes this only in a process that exits in the ordinary way.
                for leftover in Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_{process.pid}_*"):
                    leftover.unlink(missing_ok=True)
        return [None if rank in killed else _outcome(folder, rank) for rank in range(size)]


def on_ranks(size, **options):
    """Makes a test of function(rank, size, **parameters), to be run by run_ranks."""

    def decorate(function):
        @functools.wraps(function)
        def test(**parameters):
            run_ranks(functools.partial(function, **parameters), size, **options)

        signature = inspect.signature(function)
        test.__signature__ = signature.replace(parameters=list(signature.parameters.values())[2:])
        return test

    return decorate


def run_python(*arguments, python=sys.executable, limit=120, check=True, **options):
    """Runs a fresh interpreter, and ends all that it started if it outlasts `limit` seconds."""
    with start_python(*arguments, python=python, **options) as process:
        output, errors = process.communicate(timeout=limit)
    assert not check or process.returncode == 0, output + errors
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


@contextlib.contextmanager
def start_python(*arguments, python=sys.executable, **options):
    command = [python, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _rank_main(function, rank, size, backend, timeout, folder):
    faulthandler.register(signal.SIGUSR1, file=sys.__stderr__)
    try:
        if backend:
            store = dist.FileStore(os.path.join(folder, "store"), size)
            seconds = timedelta(seconds=timeout)
            dist.init_process_group(backend, None, seconds, size, rank, store)
        outcome = pickle.dumps(function(rank, size))
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        Path(folder, str(rank)).write_bytes(pickle.dumps(traceback.format_exc()))
        sys.exit(1)
    Path(folder, str(rank)).write_bytes(outcome)


def _outcome(folder, rank):
    path = Path(folder, str(rank))
    return pickle.loads(path.read_bytes()) if path.exists() else None


def _supervise(processes, folder, limit, killed):
    deadline = time.monotonic() + limit
    while True:
        codes = [process.exitcode for process in processes]
        failures = [
            f"rank {rank} ended with status {code}\n{_outcome(folder, rank)}"
            for rank, code in enumerate(codes)
            if code not in (None, -signal.SIGKILL if rank in killed else 0)
        ]
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)
        running = [rank for rank, code in enumerate(codes) if code is None]
        if not running:
            return
        sentinels = [processes[rank].sentinel for rank in running]
        # A rank's own children keep its sentinel open, so look at the exit codes now and then.
        multiprocessing.connection.wait(sentinels, 0.2)
        if time.monotonic() > deadline:
            for rank in running:
                os.kill(processes[rank].pid, signal.SIGUSR1)
            time.sleep(0.2)
            pytest.fail(f"ranks {running} still ran after {limit} s; see their stacks in stderr")
