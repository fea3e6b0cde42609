"""Passes a communicator's id from rank 0 to the others through a torch.distributed store.

Group names repeat and stores outlive crashed jobs, so any key may hold an old value. A rank
therefore asks with a random token, believes only an answer that repeats it, and then withdraws its
question. Polling, unlike a store's own wait, lets Ctrl-C through.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator

import torch.distributed as dist

_NOTHING = "-"
_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.05


def share_id(
    store: dist.Store, rank: int, size: int, seconds: float, make_id: Callable[[], bytes]
) -> bytes:
    """Returns, on every rank, what `make_id` gives on rank 0. Zero seconds is no limit."""
    if rank != 0:
        return _ask(store, rank, seconds)
    unique_id = make_id()
    _answer(store, size, seconds, unique_id)
    return unique_id


def _ask(store: dist.Store, rank: int, seconds: float) -> bytes:
    token = os.urandom(16).hex()
    store.set(_question_key(rank), token)
    for _ in _attempts(seconds):
        answered, _, unique_id = _read(store, _answer_key(rank)).partition(" ")
        if answered == token:
            store.set(_question_key(rank), _NOTHING)
            return bytes.fromhex(unique_id)
    raise _timeout(seconds, [0])


def _answer(store: dist.Store, size: int, seconds: float, unique_id: bytes) -> None:
    answered = dict.fromkeys(range(1, size), _NOTHING)
    for _ in _attempts(seconds):
        for rank, previous in list(answered.items()):
            token = _read(store, _question_key(rank))
            if token == previous:
                continue
            if token == _NOTHING:
                del answered[rank]
            else:
                store.set(_answer_key(rank), f"{token} {unique_id.hex()}")
                answered[rank] = token
        if not answered:
            return
    raise _timeout(seconds, list(answered))


def _question_key(rank: int) -> str:
    return f"eccl/question/{rank}"


def _answer_key(rank: int) -> str:
    return f"eccl/answer/{rank}"


def _read(store: dist.Store, key: str) -> str:
    return store.get(key).decode() if store.check([key]) else _NOTHING


def _attempts(seconds: float) -> Iterator[None]:
    start = time.monotonic()
    yield
    while (waited := time.monotonic() - start) < seconds or seconds <= 0:
        time.sleep(min(_FIRST_PAUSE + waited / 10, _LONGEST_PAUSE))
        yield


def _timeout(seconds: float, missing: list[int]) -> dist.DistBackendError:
    ranks = ", ".join(f"rank {rank}" for rank in missing)
    return dist.DistBackendError(
        f"ECCL timeout in making a process group: {ranks} did not join within {seconds:g} s"
    )
