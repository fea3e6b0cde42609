# shellcheck shell=bash
# The Python environments of test-torch and lint-torch, in build/torch. Each is a small virtual
# environment on top of a PyTorch: the "current" version from PyPI, or the "oldest" supported
# version from conda-forge, which also supplies a Python old enough for it.
#
# To use a PyTorch that you have instead, name its interpreter in CURRENT_TORCH_PYTHON or
# OLDEST_TORCH_PYTHON. That interpreter needs pip, and nothing is installed into it.

environments=$PWD/build/torch

# base_python current|oldest: prints the path of the interpreter that has that PyTorch.
base_python() {
  local variable=${1^^}_TORCH_PYTHON prefix=$environments/pytorch-$1
  if [[ -n ${!variable:-} ]]; then
    echo "${!variable}"
    return
  fi
  case $1 in
    # torch.compile needs Python's headers, and the tests of installation need pip's --python.
    current) install_missing python3-dev && install_from_pypi "$prefix" torch==2.16.0 numpy 'pip>=22.3' ;;
    oldest) install_from_conda_forge "$prefix" pytorch-cpu=2.7.1 numpy pip ;;
    *) echo "The PyTorch environments are current and oldest, not $1." >&2 && false ;;
  esac && echo "$prefix/bin/python"
}

# prepare_environment NAME PACKAGE...: creates $environments/NAME with those packages from PyPI.
# "lint" is a second environment on the current PyTorch, so that linters and tests can run at once.
prepare_environment() {
  local base packages python=$environments/$1/bin/python
  base=$(base_python "${1/lint/current}") &&
    "$base" -m venv --clear --without-pip "$environments/$1" &&
    packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))') &&
    # --system-site-packages would miss the packages of a base that is itself a virtual environment.
    "$base" -c 'import sys; print(*sys.path, sep="\n")' | grep -e '-packages$' >"$packages/base.pth" &&
    "$python" -m pip install --quiet "${@:2}"
}
