# shellcheck shell=bash
# The Python environments of test-torch and lint-torch, in build/torch: "current" and "oldest".
# Each is a virtual environment on top of a PyTorch from conda-forge. To use a PyTorch that you
# have instead, name its interpreter in CURRENT_TORCH_PYTHON or OLDEST_TORCH_PYTHON; it needs pip,
# and is left as it is.

declare -A torch_versions=([current]=2.14.1 [oldest]=2.7.1)
environments=$PWD/build/torch

find_conda() {
  local program
  for program in "${MAMBA_EXE:-micromamba}" mamba "${CONDA_EXE:-conda}"; do
    command -v "$program" && return
  done
  # Debian has it from version 13.
  install_missing micromamba && command -v micromamba && return
  echo "Install micromamba, mamba or conda, or set CURRENT_TORCH_PYTHON and OLDEST_TORCH_PYTHON" \
    "to interpreters that have PyTorch." >&2
  return 1
}

# base_python NAME: prints the interpreter that has PyTorch.
base_python() {
  local variable=${1^^}_TORCH_PYTHON prefix=$environments/pytorch-${torch_versions[$1]} conda
  if [[ -n ${!variable:-} ]]; then
    echo "${!variable}"
    return
  fi
  if [[ ! -e $prefix/complete ]]; then
    conda=$(find_conda) || return
    echo "Installing PyTorch ${torch_versions[$1]} in $prefix" >&2
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "pytorch-cpu=${torch_versions[$1]}" numpy pip >&2 || return
    touch "$prefix/complete"
  fi
  echo "$prefix/bin/python"
}

# prepare_environment NAME PACKAGE...: makes $environments/NAME, with those packages from PyPI.
prepare_environment() {
  local base python=$environments/$1/bin/python
  local packages='import site; print(site.getsitepackages()[0])'
  base=$(base_python "$1") &&
    "$base" -m venv --clear --without-pip --system-site-packages "$environments/$1" &&
    # For a base that is itself a virtual environment, which venv looks through.
    "$base" -c "$packages" >"$("$python" -c "$packages")/base.pth" &&
    "$python" -m pip install --quiet "${@:2}"
}
