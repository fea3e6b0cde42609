#!/usr/bin/env bash
# Usage: [PEERS="openmpi4 openmpi5 mpich intel"] perf/peers.sh [PATTERN]...
# Installs each MPI in build/peers, times each workload beside it (about 25 minutes for all), prints
# the table and draws build/peers/chart.svg. A workload is named SETUP/CALL, and a pattern such as
# 'heap/*' or '*/gather' selects some. Earlier results for other workloads and peers are kept.
# All peers but openmpi4 need conda.
set -euo pipefail

cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh
home=$PWD/build/peers
cores=$(usable_cores)

calls=(all_reduce reduce scan exscan broadcast all_gather reduce_scatter all_to_all gather scatter
  all_gather_v reduce_scatter_v all_to_all_v gather_v scatter_v barrier sendrecv ping_pong)
zero_copy_calls=(all_reduce broadcast all_gather all_to_all gather sendrecv ping_pong)
function_calls=(all_reduce reduce reduce_scatter scan)
workloads=("${calls[@]/#/heap/}" "${function_calls[@]/#/function/}" "${zero_copy_calls[@]/#/zero_copy/}"
  "${zero_copy_calls[@]/#/zero_copy_read/}" "${calls[@]/#/6_ranks/}" "${calls[@]/#/8_ranks/}")

# The number of ranks, two first sizes, and eccl-perf's other flags. Each workload runs from both
# first sizes, so that only half of its sizes are powers of two.
declare -A setups=(
  [heap]="2 8 24 -e 128M -f 2"
  [function]="2 8 24 -e 128M -f 2 -o function -d int32"
  [zero_copy]="2 64K 96K -e 128M -f 2 -R 1"
  [zero_copy_read]="2 64K 96K -e 128M -f 2 -R 1 --read-result"
  [6_ranks]="6 32 144 -e 16M -f 8"
  [8_ranks]="8 32 144 -e 16M -f 8"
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
  local peer=$1 setup=${2%/*} call=${2#*/} words first
  read -ra words <<<"${setups[$setup]}"
  for first in "${words[@]:1:2}"; do
    launch "$peer" "${words[0]}" "$home/build-$peer/bin/eccl-perf" "$call" -b "$first" \
      "${words[@]:3}" --brief --compare mpi -J "$home/results/$setup.$call.$peer.$first.json"
  done
}

selected=()
for pattern in "${@:-*}"; do
  found=${#selected[@]}
  for workload in "${workloads[@]}"; do
    # shellcheck disable=SC2053 # it is a pattern
    [[ $workload != $pattern ]] || selected+=("$workload")
  done
  ((${#selected[@]} > found)) || { echo "'$pattern' matches none of: ${workloads[*]}" >&2 && exit 2; }
done

mkdir -p "$home/results"
for peer in ${PEERS:-openmpi4 openmpi5 mpich intel}; do
  install_peer "$peer"
  build_for "$peer"
  for workload in "${selected[@]}"; do
    measure "$peer" "$workload"
  done
done >&2

install_from_pypi "$home/python" matplotlib
"$home/python/bin/python" perf/peers_report.py "$home/results" "$home/chart.svg"
