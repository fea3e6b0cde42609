"""Importing PyTorch with the package installed, and compiling the extension on first use."""

import importlib.metadata
import os
import shutil
import socket

import pytest
import torch.distributed as dist
from checks import eventually
from eccl import cache, compiler, register
from install_helpers import compiled_extension, environment, make_virtual_environment, run_job
from ranks import on_ranks, run_python, run_ranks, start_python

costly = pytest.mark.costly
NO_HOME = {"TORCH_EXTENSIONS_DIR": None, "XDG_CACHE_HOME": None, "HOME": "/dev/null"}


def make_compiler(folder, body):
    """Writes a script that acts as the compiler. Its last argument, $output, is its output file."""
    path = folder / "compiler"
    path.write_text(f"#!/bin/bash\noutput=${{!#}}\necho >>{folder}/compilations\n{body}\n")
    path.chmod(0o755)
    return path


def quick_compiler(folder):
    """Copies the extension that is already built, in two steps, so that a partial file exists."""
    real = compiled_extension()
    return make_compiler(folder, f"head -c 999 {real} >$output; sleep 0.5; cp {real} $output")


def real_compiler(folder):
    return make_compiler(folder, f'exec {" ".join(compiler.find_compiler())} "$@"')


def compilations(folder):
    return (folder / "compilations").read_text().count("\n")


@pytest.mark.parametrize(
    "make", [quick_compiler, pytest.param(real_compiler, marks=pytest.mark.slow)]
)
def test_ranks_that_start_together_compile_once(make, tmp_path):
    settings = environment(TORCH_EXTENSIONS_DIR=tmp_path, CXX=make(tmp_path))
    job = run_job(tmp_path, 4, env=settings, limit=600)
    assert compilations(tmp_path) == 1
    assert job.stderr.count("ECCL: compiling for PyTorch") == 1
    assert "ECCL: waiting for another process" in job.stderr


@costly
def test_a_killed_build_leaves_nothing_in_the_way(tmp_path):
    stuck = make_compiler(tmp_path, "echo half >$output; sleep 60")
    settings = environment(TORCH_EXTENSIONS_DIR=tmp_path, CXX=stuck)
    with start_python("-m", "eccl", "build", env=settings) as build:
        eventually(lambda: build.poll() is not None or any(tmp_path.glob("eccl/*/*.so")))
        assert build.poll() is None
    quick_compiler(tmp_path)
    run_job(tmp_path, env=settings)
    assert sorted(path.suffix for path in (tmp_path / "eccl").iterdir()) == [".lock", ".so"]


def test_nodes_whose_locks_are_local_leave_each_others_builds_alone(monkeypatch, tmp_path):
    wait_for_both = f"until (($(wc -l <{tmp_path}/compilations) == 2)); do sleep 0.01; done"
    monkeypatch.setenv("CXX", str(make_compiler(tmp_path, f"{wait_for_both}; echo whole >$output")))

    def build_on_a_node(rank, size):
        socket.gethostname = lambda: ["node.1", "node"][rank]
        if rank == 1:
            eventually((tmp_path / "compilations").exists)
            (lock,) = tmp_path.glob("eccl/*.lock")
            lock.unlink()  # simulates a lock that is local to the other node
        return cache.build([tmp_path / "eccl"]).read_text()

    assert run_ranks(build_on_a_node, 2, backend=None) == ["whole\n"] * 2


def copy_installation(folder):
    python, site_packages = make_virtual_environment(folder)
    shutil.copytree(compiler.PACKAGE, site_packages / "eccl")
    (metadata,) = compiler.PACKAGE.parent.glob("eccl-*.dist-info")
    shutil.copytree(metadata, site_packages / metadata.name)
    return python, site_packages


@costly
def test_a_build_ahead_of_time_serves_without_a_compiler_or_a_home(tmp_path):
    python, site_packages = copy_installation(tmp_path / "image")
    settings = environment(CXX=quick_compiler(tmp_path), **NO_HOME)
    built = run_python("-m", "eccl", "build", python=python, env=settings).stdout.strip()
    job = run_job(tmp_path, python=python, env=environment(PATH="", CXX=None, **NO_HOME))
    assert built.startswith(str(site_packages))
    assert built in job.stdout


@pytest.mark.parametrize(
    ("variable", "value", "remedy"),
    [
        ("PATH", "/nowhere", "none was found. Install one .* `python -m eccl build`"),
        ("CXX", "g++-99", r"CXX names g\+\+-99, which was not found"),
        ("CXX", "false", "set CXX to a newer one"),
    ],
)
def test_a_missing_or_failing_compiler_names_the_fix(
    variable, value, remedy, monkeypatch, tmp_path
):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.raises(compiler.BuildError, match=remedy):
        cache.build([tmp_path])
    assert cache.find([tmp_path]) is None


def test_an_unwritable_cache_names_the_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(compiler.BuildError, match="Set TORCH_EXTENSIONS_DIR"):
        cache.build([tmp_path / "file" / "eccl"])


@costly
def test_a_read_only_home_does_not_stop_the_first_use(tmp_path):
    python, site_packages = copy_installation(tmp_path / "image")
    (site_packages / "eccl.cache").touch()  # even root cannot make a folder there
    settings = environment(CXX=quick_compiler(tmp_path), TMPDIR=tmp_path, **NO_HOME)
    for _ in range(2):
        job = run_job(tmp_path, python=python, env=settings)
        assert f"{tmp_path}/eccl-{os.geteuid()}/" in job.stdout
    assert compilations(tmp_path) == 1


@pytest.fixture
def usual_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / f"eccl-{os.geteuid()}"


@pytest.mark.parametrize("flaw", ["writable", "a link", "a file", "another user's"])
def test_a_temporary_folder_that_is_not_private_is_avoided(flaw, usual_temporary_folder, tmp_path):
    usual = usual_temporary_folder
    assert cache.private_temporary_folder() == usual
    if flaw == "writable":
        usual.chmod(0o777)
    elif flaw == "a link":
        usual.symlink_to(usual.rename(tmp_path / "elsewhere"))
    elif flaw == "a file":
        usual.rmdir()
        usual.touch(0o700)
    else:
        if os.geteuid() != 0:
            pytest.skip("only root can make another user's folder")
        os.chown(usual, 65534, -1)
    found = cache.private_temporary_folder()
    assert found != usual
    assert (found.lstat().st_uid, found.lstat().st_mode & 0o777) == (os.geteuid(), 0o700)


def test_a_temporary_folder_that_others_could_replace_is_refused(usual_temporary_folder):
    usual_temporary_folder.parent.chmod(0o777)
    with pytest.raises(compiler.BuildError, match="other users could replace a folder in"):
        cache.private_temporary_folder()


def test_another_pytorch_gets_another_build(monkeypatch):
    monkeypatch.setattr("torch.__version__", "2.99.0")
    assert compiled_extension() is None


# ---- Registering ----


def test_importing_pytorch_loads_next_to_nothing():
    program = """
import sys, torch
assert "ECCL" in torch.distributed.Backend._plugins
assert "libeccl" not in open("/proc/self/maps").read()
print(sorted(name for name in sys.modules if name.startswith("eccl")))
"""
    run = run_python("-c", program, env=environment(ECCL_TRANSPORT="pigeon", CXX="false"))
    assert (run.stdout, run.stderr) == ("['eccl', 'eccl.internals', 'eccl.registration']\n", "")


def test_a_pytorch_that_refuses_the_backend_still_imports(monkeypatch, caplog):
    monkeypatch.delattr(dist.Backend, "register_backend")
    monkeypatch.setattr(dist.Backend, "_plugins", {})
    for entry in importlib.metadata.entry_points(group="torch.backends", name="eccl"):
        entry.load()()
    assert "could not register" in caplog.text


@on_ranks(2, backend=None)
def test_another_name(rank, size, tmp_path):
    register("quick")
    store = dist.FileStore(str(tmp_path / "store"), size)
    dist.init_process_group("quick", store=store, rank=rank, world_size=size)
    gathered = [None] * size
    dist.all_gather_object(gathered, rank)
    assert gathered == [0, 1]


OTHER_PACKAGE = """
def create(*arguments):
    raise SystemExit("the other_package was asked")
def register():
    import torch.distributed as dist
    dist.Backend.register_backend("eccl", create, devices=["cpu"])
"""


def install_other_package(folder, group):
    (folder / "other_package.py").write_text(OTHER_PACKAGE)
    metadata = folder / "other_package-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: other_package\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\neccl = other_package:register\n")
    return environment(PYTHONPATH=folder)


@costly
def test_a_package_that_has_the_name_keeps_it(tmp_path):
    job = run_job(tmp_path, 1, env=install_other_package(tmp_path, "torch.backends"), check=False)
    assert "the other_package was asked" in job.stderr
    assert job.stderr.count('call eccl.register("another_name")') == 1


@costly
def test_a_package_that_would_register_on_demand_causes_a_warning(tmp_path):
    job = run_job(tmp_path, 1, env=install_other_package(tmp_path, "torch.distributed.backends"))
    assert 'other_package also offers a backend "eccl"' in job.stderr
