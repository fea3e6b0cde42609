"""perf/torch_perf.py runs, and checks the results of the calls that it times."""

from pathlib import Path

import pytest
from ranks import run_python

SCRIPT = Path(__file__).parents[3] / "perf" / "torch_perf.py"


@pytest.mark.slow
def test_every_section_prints_its_table():
    output = run_python(SCRIPT, "--rounds=1", "--bytes=300000", limit=300).stdout
    rows = ["geometric mean", "batch_isend_irecv", "future", "transposed", "sparse", "FSDP2, ECCL"]
    assert [row for row in rows if row not in output] == []
