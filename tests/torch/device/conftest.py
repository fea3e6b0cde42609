from pathlib import Path

import pytest
from eccl import compiler


@pytest.fixture(scope="session")
def toy_library(tmp_path_factory):
    """Only the ranks load the library, or the toy would be the accelerator of every later test."""
    output = tmp_path_factory.mktemp("toy") / "toy.so"
    source = Path(__file__).with_name("toy.cpp")
    compiler.compile_to(output, compiler.find_compiler(), ["-O0", str(source)])
    return output
