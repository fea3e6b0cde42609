"""The options of one process group."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """For the `pg_options` of init_process_group and new_group. All ranks must pass the same.

    deterministic: reduce in rank order, as with ECCL_DETERMINISTIC.
    quantize_bits: 8 rounds long floating-point sums and averages to 8 bits between hosts, and 0
        keeps them exact.
    """

    deterministic: bool = False
    quantize_bits: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.deterministic, bool):
            raise TypeError(f"deterministic must be True or False, not {self.deterministic!r}")
        if type(self.quantize_bits) is not int or self.quantize_bits not in (0, 8):
            raise ValueError(f"quantize_bits must be 0 or 8, not {self.quantize_bits!r}")
        if self.deterministic and self.quantize_bits:
            raise ValueError("quantize_bits cannot be combined with deterministic")
