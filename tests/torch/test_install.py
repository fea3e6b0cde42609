"""Each way of installing gives a package that works once its source is gone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from install_helpers import compiled_extension, environment, make_virtual_environment, run_job
from ranks import run_python

ROOT = Path(__file__).resolve().parents[2]
BUILD_LIMIT = 600


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def copy_checkout(target):
    """Copies the working tree, with its uncommitted changes."""
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)


def folder(source):
    return source


def git_url(source):
    git(source, "init")
    git(source, "add", ".")
    git(source, "commit", "--no-gpg-sign", "--message=All")
    return f"git+file://{source}"


def distribution(source, kind):
    run_python("-m", "build", f"--{kind}", source, cwd=source.parent, limit=BUILD_LIMIT)
    (file,) = (source / "dist").iterdir()
    return file


def wheel(source):
    """Reuses the wheel that scripts/test-torch has built, if there is one."""
    return os.environ.get("TEST_WHEEL") or distribution(source, "wheel")


def sdist(source):
    return distribution(source, "sdist")


@pytest.mark.parametrize(
    "package",
    [
        *(pytest.param(route, marks=pytest.mark.costly) for route in (wheel, git_url)),
        *(pytest.param(route, marks=pytest.mark.slow) for route in (folder, sdist)),
    ],
)
def test_pip_install(package, tmp_path):
    python, site_packages = make_virtual_environment(tmp_path / "environment")
    source = tmp_path / "source"
    copy_checkout(source)
    install = ["-m", "pip", "--python", python, "install", "--ignore-installed", package(source)]
    if package is git_url:  # optimising takes most of the time, and the other routes cover it
        install.append("--config-settings=cmake.build-type=None")
    run_python(*install, python=sys.executable, limit=BUILD_LIMIT)
    shutil.rmtree(source)

    installed = [path.name.partition("-")[0] for path in site_packages.glob("*.dist-info")]
    assert installed == ["eccl"], "PyTorch must be left alone"
    # One compiled extension serves every installation of the same sources.
    (tmp_path / "eccl").symlink_to(compiled_extension().parent)
    job = run_job(tmp_path, python=python, env=environment(TORCH_EXTENSIONS_DIR=tmp_path))
    assert "compiling" not in job.stderr
    assert f"{site_packages}/eccl/lib/libeccl.so" in job.stdout
    needed = subprocess.check_output(["ldd", *site_packages.glob("eccl/lib/*")], text=True)
    assert not any(name in needed for name in ("mpi", "fabric", "pmix", "not found"))
