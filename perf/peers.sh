#!/usr/bin/env bash
# Usage: [PEERS="openmpi4 openmpi5 mpich intel"] perf/peers.sh [WORKLOAD]...
# Installs each MPI in build/peers, times each workload beside it (about 30 minutes for all), prints
# the tables and draws build/peers/chart.svg. Earlier results for other workloads and peers are
# kept. The workload "none" only builds and reports. All peers but openmpi4 need conda.
set -euo pipefail

cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh
home=$PWD/build/peers
cores=$(usable_cores)

# The number of ranks, then eccl-perf's arguments. Each workload runs twice: on powers of two, and on
# the sizes halfway between them.
declare -A workloads=(
  [all_reduce]="2 all_reduce -e 128M -f 2"
  [zero_copy]="2 all_reduce -e 128M -f 2 -R 1"
  [all_gather]="2 all_gather -e 128M -f 2"
  [reduce_scatter]="2 reduce_scatter -e 128M -f 2"
  [broadcast]="2 broadcast -e 128M -f 2"
  [all_to_all]="2 all_to_all -e 128M -f 2"
  [sendrecv]="2 sendrecv -e 128M -f 2"
  [6_ranks]="6 all_reduce -e 16M -f 8"
  [8_ranks]="8 all_reduce -e 16M -f 8"
)

install_peer() {
  case $1 in
    openmpi4) install_missing "${build_packages[@]}" ;;
    openmpi5) install_from_conda_forge "$home/openmpi5" openmpi=5 ucc ucx ;;
    mpich) install_from_conda_forge "$home/mpich" mpich ;;
    intel) install_peer mpich && install_from_conda_forge "$home/intel" impi_rt ;;
    *) echo "Unknown peer '$1'." >&2 && return 1 ;;
  esac
}

# Intel's runtime has no header, and shares MPICH's binary interface.
build_for() {
  local options=()
  [[ $1 == openmpi4 ]] || options=(
    -DPKG_CONFIG_EXECUTABLE=/bin/false -DMPI_SKIP_COMPILER_WRAPPER=ON
    -DMPI_C_LIB_NAMES=mpi -DMPI_mpi_LIBRARY="$home/$1/lib/libmpi.so"
    -DMPI_C_HEADER_DIR="$home/${1/intel/mpich}/include"
    "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined")
  cmake -S . -B "$home/build-$1" --log-level=WARNING "${options[@]}"
  cmake --build "$home/build-$1" --target eccl-perf
}

# launch PEER RANKS COMMAND...: runs the command with the peer's best settings for one host.
launch() {
  local peer=$1 ranks=$2 launcher oversubscribed=()
  local open_mpi=(--allow-run-as-root --mca pml ob1 --mca btl "self,vader")
  case $peer in
    openmpi4) launcher=(mpirun "${open_mpi[@]}") ;;
    openmpi5)
      launcher=(env "UCX_TLS=self,sm" "$home/openmpi5/bin/mpirun" "${open_mpi[@]}")
      ((ranks > cores)) || launcher+=(--mca coll_ucc_enable 1 --mca coll_ucc_priority 100)
      ;;
    mpich) launcher=(env "UCX_TLS=self,sm" "$home/mpich/bin/mpiexec" -bind-to core) ;;
    intel)
      launcher=(env I_MPI_ROOT="$home/intel" I_MPI_FABRICS=shm PATH="$home/intel/bin:$PATH" mpiexec)
      ;;
  esac
  # A rank that spins without yielding would use up the time that its peer needs.
  if ((ranks > cores)); then
    case $peer in
      openmpi*) oversubscribed=(--oversubscribe --bind-to none --mca mpi_yield_when_idle 1) ;;
      mpich) return 0 ;; # MPICH keeps spinning, and takes milliseconds a call.
      intel) oversubscribed=(-genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1) ;;
    esac
  fi
  ECCL_SOCKET_IFNAME=lo "${launcher[@]}" "${oversubscribed[@]}" -n "$ranks" "${@:3}"
}

measure() {
  local peer=$1 workload=$2 words first firsts=(8 24)
  read -ra words <<<"${workloads[$workload]:?is not one of: ${!workloads[*]}}"
  [[ $workload != zero_copy ]] || firsts=(64K 96K)
  for first in "${firsts[@]}"; do
    launch "$peer" "${words[0]}" "$home/build-$peer/bin/eccl-perf" "${words[@]:1}" -b "$first" \
      --compare mpi -J "$home/results/$workload.$peer.$first.json"
  done
}

(($# > 0)) || set -- "${!workloads[@]}"
mkdir -p "$home/results"
for peer in ${PEERS:-openmpi4 openmpi5 mpich intel}; do
  install_peer "$peer"
  build_for "$peer"
  for workload in "$@"; do
    [[ $workload == none ]] || measure "$peer" "$workload"
  done
done >&2

install_from_pypi "$home/python" matplotlib
"$home/python/bin/python" perf/peers_report.py "$home/results" "$home/chart.svg"
