# shellcheck shell=bash
# shellcheck disable=SC2034 # The lists are for the scripts that source this file.
# The packages that the scripts need, and the functions that install them. The default suites use
# only Debian and PyPI. conda-forge supplies the further versions that CI tests, and the benchmark's
# other MPIs.

build_packages=(gcc libc6-dev cmake make ninja-build pkg-config openmpi-bin libopenmpi-dev)
test_packages=("${build_packages[@]}" g++ libcmocka-dev libjansson-dev python3 iproute2 nftables
  libpmix-dev mpich libfabric-dev libhwloc-dev clang libclang-rt-dev libmpich-dev gfortran hpcc
  python3-mpi4py opencl-c-headers pocl-opencl-icd ocl-icd-libopencl1 slurmctld slurmd slurm-client
  openssl libssl-dev libzstd-dev)
aarch64_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user cmake ninja-build pkg-config)
verbs_packages=(qemu-system-x86 busybox-static ibverbs-providers iproute2 nftables kmod cpio)
mpi_client_packages=(lammps lammps-examples quantum-espresso quantum-espresso-data cp2k
  scalapack-mpi-test)
lint_packages=("${test_packages[@]}" git clang-format clang-tidy shellcheck)

# CMake reads this variable only when it creates a build directory.
export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}

# has_package DEBIAN_NAME: looks for the package's files, so that a copy from elsewhere counts too.
has_package() {
  case $1 in
    gcc) command -v "${CC:-cc}" ;;
    g++) command -v "${CXX:-c++}" ;;
    libc6-dev) "${CC:-cc}" -E -x c - <<<'#include <stdio.h>' ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) aarch64-linux-gnu-gcc -E -x c - <<<'#include <stdio.h>' ;;
    qemu-user) command -v qemu-aarch64 ;;
    qemu-system-x86) command -v qemu-system-x86_64 ;;
    busybox-static) command -v busybox && ! ldd "$(command -v busybox)" ;;
    ibverbs-providers) compgen -G '/etc/libibverbs.d/rxe*' ;;
    kmod) PATH=$PATH:/usr/sbin:/sbin command -v depmod ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libopenmpi-dev) mpicc -E -x c - <<<'#include <mpi.h>' ;;
    openmpi-bin) command -v mpirun ;;
    libssl-dev) pkg-config --exists libssl ;;
    libzstd-dev) pkg-config --exists libzstd ;;
    libpmix-dev) pkg-config --exists pmix ;;
    libhwloc-dev) pkg-config --exists hwloc ;;
    libfabric-dev) pkg-config --exists libfabric ;;
    libclang-rt-dev) compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" ;;
    libmpich-dev) pkg-config --exists mpich ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    python3-dev) compgen -G "$(python3 -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h" ;;
    python3-mpi4py) python3 -c 'import mpi4py' || /usr/bin/python3 -c 'import mpi4py' ;;
    opencl-c-headers) "${CC:-cc}" -E -x c - <<<'#include <CL/cl.h>' ;;
    pocl-opencl-icd) compgen -G '/etc/OpenCL/vendors/*.icd' ;;
    ocl-icd-libopencl1) PATH=$PATH:/usr/sbin:/sbin ldconfig -p | grep libOpenCL.so.1 ;;
    slurmctld | slurmd) PATH=$PATH:/usr/sbin command -v "$1" ;;
    slurm-client) command -v srun ;;
    mpich) command -v mpiexec.hydra ;;
    lammps) command -v lmp ;;
    lammps-examples) test -d /usr/share/lammps/examples ;;
    quantum-espresso) command -v pw.x ;;
    quantum-espresso-data) test -d /usr/share/espresso/pseudo ;;
    cp2k) command -v cp2k.psmp ;;
    scalapack-mpi-test) compgen -G '/usr/lib/*/scalapack/openmpi-tests' ;;
    ninja-build) command -v ninja ;;
    nftables) PATH=$PATH:/usr/sbin:/sbin command -v nft ;;
    iproute2) PATH=$PATH:/usr/sbin:/sbin command -v ip ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

# install_missing DEBIAN_NAME...
install_missing() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package in "$@"; do
    has_package "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ! command -v apt-get >/dev/null; then
    echo "Install what Debian calls ${missing[*]}, and run this again." >&2
    return 1
  fi
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "As root, run: apt-get update && apt-get install ${missing[*]}" >&2
      return 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}" >&2
  # One broken apt source fails the update, but the other sources may still have the packages.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

find_conda() {
  local program
  for program in "${MAMBA_EXE:-micromamba}" mamba "${CONDA_EXE:-conda}"; do
    command -v "$program" && return
  done
  # Debian has micromamba from version 13 on.
  install_missing micromamba && command -v micromamba && return
  echo "Install micromamba, mamba or conda, and run this again." >&2
  return 1
}

create_conda_environment() {
  local conda
  conda=$(find_conda) &&
    "$conda" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# Python compiles the few modules that it imports; compiling all of PyTorch would take a minute.
create_virtual_environment() {
  install_missing python3 python3-venv && python3 -m venv "$1" &&
    "$1/bin/python" -m pip install --quiet --no-compile "${@:2}"
}

# install_once CREATE_FUNCTION PREFIX PACKAGE...: does nothing if PREFIX has these packages already.
# The lock lets the linters and the tests ask for one prefix at the same time.
install_once() (
  local prefix=$2
  mkdir -p "$(dirname "$prefix")" && exec 9>"$prefix.lock" && flock 9 || return
  [[ ! -e $prefix/complete || $(<"$prefix/complete") != "${*:3}" ]] || return 0
  echo "Installing ${*:3} in $prefix" >&2
  rm -rf "$prefix"
  "$@" >&2 && echo "${*:3}" >"$prefix/complete"
)

# install_from_pypi PREFIX PACKAGE...
install_from_pypi() {
  install_once create_virtual_environment "$@"
}

# install_from_conda_forge PREFIX PACKAGE...
install_from_conda_forge() {
  install_once create_conda_environment "$@"
}

# The cuda adaptor needs only the CUDA toolkit's headers, which NVIDIA's runtime wheel has. Call
# this function in the repository's root.
provide_cuda_headers() {
  local folder prefix=$PWD/build/cuda-headers
  for folder in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr; do
    [[ ! -e $folder/include/cuda.h ]] || return 0
  done
  install_from_pypi "$prefix" 'nvidia-cuda-runtime-cu12~=12.9' || return
  CUDA_HOME=$(echo "$prefix"/lib/python3*/site-packages/nvidia/cuda_runtime)
  export CUDA_HOME
}

# Counts two hardware threads of one core as one core, as Open MPI does. nproc knows which
# processors this process may use, but it also obeys OpenMP's variables, so those are unset.
usable_cores() {
  local cores allowed
  cores=$(lscpu --parse=CORE | grep -v '^#' | sort -u | wc -l)
  allowed=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  echo $((cores < allowed ? cores : allowed))
}
