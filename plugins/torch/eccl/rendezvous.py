"""Passes a communicator's id from rank 0 to the others through a torch.distributed store.

Group names repeat and stores outlive crashed jobs, so any key may hold an old value. A rank
therefore posts a request with a random token, accepts only a reply that repeats the token, and then
clears its request. The ranks poll, because a store's own wait cannot be interrupted by Ctrl-C.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable

import torch.distributed as dist

from eccl import internals

_NO_REQUEST = "-"
_FAILURE = "!"  # begins a reply that holds an error's text instead of an id
_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.05
# An address of Gloo's may be left from a smaller group, so a rank first gets this long to join.
_GLOO_GRACE = 5.0
_INVALID_ADDRESS = bytes(64)


class Meeting:
    def __init__(
        self, store: dist.Store, rank: int, size: int, seconds: float, replaces_gloo: bool
    ) -> None:
        """A timeout of 0 seconds means none."""
        self._store, self._rank, self._size, self._seconds = store, rank, size, seconds
        self._replaces_gloo = replaces_gloo
        self._start = time.monotonic()

    def broadcast_id(self, make_id: Callable[[], bytes]) -> bytes:
        """Gives every rank the result or the error of rank 0's `make_id`."""
        if self._rank != 0:
            reply = self._request_id()
            if reply.startswith(_FAILURE):
                cause = reply.removeprefix(_FAILURE)
                raise dist.DistBackendError(f"rank 0 could not create the process group: {cause}")
            return bytes.fromhex(reply)
        try:
            unique_id = make_id()
        except RuntimeError as error:
            with contextlib.suppress(dist.DistError):  # a timeout must not hide the first error
                self._serve_requests(f"{_FAILURE}{error}")
            raise
        self._serve_requests(unique_id.hex())
        return unique_id

    def _request_id(self) -> str:
        token = os.urandom(16).hex()
        self._store.set(_request_key(self._rank), token)
        while True:
            replied, _, reply = self._read(_reply_key(self._rank)).partition(" ")
            if replied == token:
                self._store.set(_request_key(self._rank), _NO_REQUEST)
                return reply
            self._wait_for([0])

    def _serve_requests(self, reply: str) -> None:
        replied = dict.fromkeys(range(1, self._size), _NO_REQUEST)
        while True:
            for rank, previous in list(replied.items()):
                token = self._read(_request_key(rank))
                if token == previous:
                    continue
                if token == _NO_REQUEST:
                    del replied[rank]
                else:
                    self._store.set(_reply_key(rank), f"{token} {reply}")
                    replied[rank] = token
            if not replied:
                return
            self._wait_for(list(replied))

    def _read(self, key: str) -> str:
        return self._store.get(key).decode() if self._store.check([key]) else _NO_REQUEST

    def _wait_for(self, missing: list[int]) -> None:
        waited = time.monotonic() - self._start
        is_too_late = 0 < self._seconds <= waited
        if self._replaces_gloo and (waited >= _GLOO_GRACE or is_too_late):
            self._refuse_gloo(missing)
        if is_too_late:
            raise dist.DistBackendError(
                f"ECCL timeout in creating a process group: {_listed(missing)} did not join within "
                f"{self._seconds:g} s"
            )
        time.sleep(min(_FIRST_PAUSE + waited / 10, _LONGEST_PAUSE))

    def _refuse_gloo(self, missing: list[int]) -> None:
        """Fails if a rank that is missing has published an address, as Gloo does."""
        if self._gloo_address(self._rank) not in (None, _INVALID_ADDRESS):
            return  # the addresses are those of an earlier group
        if not (found := {r: address for r in missing if (address := self._gloo_address(r))}):
            return
        # Gloo's ranks are waiting for the other addresses, and fail at once on this one.
        for rank in range(self._size) if self._rank == 0 else [self._rank]:
            if rank not in found:
                self._store.set(internals.gloo_address_key(rank), _INVALID_ADDRESS)  # type: ignore[arg-type]
        on_gloo = [rank for rank, address in found.items() if address != _INVALID_ADDRESS]
        raise dist.DistBackendError(
            f"rank {self._rank} has replaced Gloo with ECCL, but "
            f"{_listed(on_gloo) or 'another rank'} has not. Set ECCL_REPLACE_GLOO=1, or call "
            "eccl.replace_gloo(), on all ranks or on none."
        )

    def _gloo_address(self, rank: int) -> bytes | None:
        key = internals.gloo_address_key(rank)
        return self._store.get(key) if self._store.check([key]) else None


def _request_key(rank: int) -> str:
    return f"eccl/request/{rank}"


def _reply_key(rank: int) -> str:
    return f"eccl/reply/{rank}"


def _listed(ranks: list[int]) -> str:
    return ", ".join(f"rank {rank}" for rank in ranks)
