"""Passes a communicator's id from rank 0 to the others through a torch.distributed store.

Group names repeat and stores outlive crashed jobs, so any key may hold an old value. A rank
therefore posts a request with a random token, accepts only a reply that repeats the token, and then
clears its request. The ranks poll, because a store's own wait cannot be interrupted by Ctrl-C.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator

import torch.distributed as dist

_NO_REQUEST = "-"
_FAILURE = "!"  # begins a reply that holds an error's text instead of an id
_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.05


def broadcast_id(
    store: dist.Store, rank: int, size: int, seconds: float, make_id: Callable[[], bytes]
) -> bytes:
    """Gives every rank the result or error of rank 0's `make_id`. A timeout of 0 means none."""
    if rank != 0:
        reply = _request_id(store, rank, seconds)
        if reply.startswith(_FAILURE):
            cause = reply.removeprefix(_FAILURE)
            raise dist.DistBackendError(f"rank 0 could not create the process group: {cause}")
        return bytes.fromhex(reply)
    try:
        unique_id = make_id()
    except RuntimeError as error:
        with contextlib.suppress(dist.DistError):  # a timeout must not hide the first error
            _serve_requests(store, size, seconds, f"{_FAILURE}{error}")
        raise
    _serve_requests(store, size, seconds, unique_id.hex())
    return unique_id


def _request_id(store: dist.Store, rank: int, seconds: float) -> str:
    token = os.urandom(16).hex()
    store.set(_request_key(rank), token)
    for _ in _poll(seconds):
        replied, _, reply = _read(store, _reply_key(rank)).partition(" ")
        if replied == token:
            store.set(_request_key(rank), _NO_REQUEST)
            return reply
    raise _timeout(seconds, [0])


def _serve_requests(store: dist.Store, size: int, seconds: float, reply: str) -> None:
    replied = dict.fromkeys(range(1, size), _NO_REQUEST)
    for _ in _poll(seconds):
        for rank, previous in list(replied.items()):
            token = _read(store, _request_key(rank))
            if token == previous:
                continue
            if token == _NO_REQUEST:
                del replied[rank]
            else:
                store.set(_reply_key(rank), f"{token} {reply}")
                replied[rank] = token
        if not replied:
            return
    raise _timeout(seconds, list(replied))


def _request_key(rank: int) -> str:
    return f"eccl/request/{rank}"


def _reply_key(rank: int) -> str:
    return f"eccl/reply/{rank}"


def _read(store: dist.Store, key: str) -> str:
    return store.get(key).decode() if store.check([key]) else _NO_REQUEST


def _poll(seconds: float) -> Iterator[None]:
    start = time.monotonic()
    yield
    while (waited := time.monotonic() - start) < seconds or seconds <= 0:
        time.sleep(min(_FIRST_PAUSE + waited / 10, _LONGEST_PAUSE))
        yield


def _timeout(seconds: float, missing: list[int]) -> dist.DistBackendError:
    ranks = ", ".join(f"rank {rank}" for rank in missing)
    return dist.DistBackendError(
        f"ECCL timeout in creating a process group: {ranks} did not join within {seconds:g} s"
    )
