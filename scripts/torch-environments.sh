# shellcheck shell=bash
# The Python environments of test-torch and lint-torch, in build/torch: "current" and "oldest".
# Each is a virtual environment on top of a PyTorch from conda-forge. To use a PyTorch that you
# have instead, name its interpreter in CURRENT_TORCH_PYTHON or OLDEST_TORCH_PYTHON; it needs pip,
# and is left as it is.

declare -A torch_versions=([current]=2.14.1 [oldest]=2.7.1)
environments=$PWD/build/torch

# base_python NAME: prints the interpreter that has PyTorch.
base_python() {
  local variable=${1^^}_TORCH_PYTHON version=${torch_versions[$1]}
  local prefix=$environments/pytorch-$version
  if [[ -n ${!variable:-} ]]; then
    echo "${!variable}"
  else
    install_from_conda_forge "$prefix" "pytorch-cpu=$version" numpy pip && echo "$prefix/bin/python"
  fi
}

# prepare_environment NAME PACKAGE...: makes $environments/NAME, with those packages from PyPI. "lint"
# is a second one on the current PyTorch, so that linters and tests can run at once.
prepare_environment() {
  local base python=$environments/$1/bin/python
  local packages='import site; print(site.getsitepackages()[0])'
  base=$(base_python "${1/lint/current}") &&
    "$base" -m venv --clear --without-pip --system-site-packages "$environments/$1" &&
    # For a base that is itself a virtual environment, which venv looks through.
    "$base" -c "$packages" >"$("$python" -c "$packages")/base.pth" &&
    "$python" -m pip install --quiet "${@:2}"
}
