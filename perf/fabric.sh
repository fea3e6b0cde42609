#!/usr/bin/env bash
# Usage: perf/fabric.sh PROVIDER [ROUNDS [BYTES...]]
#
# Compares ecclSend and ecclRecv with fi_pingpong on one libfabric provider, such as 'tcp;ofi_rxm'
# or shm, between two cores of this host. The two programs take turns to go first, and each figure
# is the median over the rounds. It then compares the all-reduce with that of the system's Open MPI on
# the same provider. Build the release preset first. The TCP ports $PORT (27592) and
# $PORT + 1 must be free.
set -euo pipefail

provider=${1:?give a libfabric provider} rounds=${2:-11}
sizes=("${@:3}")
((${#sizes[@]} > 0)) || sizes=(65536 1048576 4194304)
program=$(dirname "$(readlink -f "$0")")/../build/release/bin/eccl-ping-pong
port=${PORT:-27592}
readonly warm_up_trips=10 bytes_per_run=$((1 << 29))
results=$(mktemp -d)
trap 'rm -r "$results"' EXIT

on_core() {
  timeout 60 taskset --cpu-list "$@"
}

trips_for() {
  echo $((warm_up_trips + bytes_per_run / ($1 + (64 << 10))))
}

# fabric_total BYTES TRIPS: prints the microseconds that fi_pingpong takes for all trips.
fabric_total() {
  local command=(fi_pingpong -e rdm -p "$provider" -S "$1" -I "$2")
  [[ $provider == shm ]] || command+=(-d lo)
  on_core 0 "${command[@]}" -B "$port" >/dev/null &
  until [[ $(ss -Hltn "sport = $port") ]]; do
    kill -0 $!
    sleep 0.01
  done
  on_core 1 "${command[@]}" -P "$port" 127.0.0.1 | awk -v trips="$2" 'END { print $7 * 2 * trips }'
  wait $!
}

# fi_pingpong includes its warm-up in its time, so the warm-up is measured alone and subtracted.
declare -A warm_up
for bytes in "${sizes[@]}"; do
  warm_up[$bytes]=$(fabric_total "$bytes" "$warm_up_trips")
done

time_fabric() {
  local bytes trips
  for bytes in "${sizes[@]}"; do
    trips=$(trips_for "$bytes")
    fabric_total "$bytes" $((warm_up_trips + trips)) |
      awk "{ print $bytes, (\$1 - ${warm_up[$bytes]}) / (2 * $trips) }"
  done >>"$results/fabric"
}

time_eccl() {
  local bytes command=(env WORLD_SIZE=2 ECCL_COMM_ID="127.0.0.1:$((port + 1))" ECCL_TOKEN="$results"
    ECCL_SOCKET_IFNAME=lo ECCL_TRANSPORT=ofi ECCL_OFI_PROVIDER="$provider" "$program")
  for bytes in "${sizes[@]}"; do
    command+=("$bytes:$(trips_for "$bytes")")
  done
  RANK=1 on_core 1 "${command[@]}" &
  RANK=0 on_core 0 "${command[@]}" >>"$results/eccl"
  wait $!
}

for ((round = 0; round < rounds; round++)); do
  if ((round % 2)); then
    time_eccl
    time_fabric
  else
    time_fabric
    time_eccl
  fi
done

# median BYTES EXPRESSION, where $2 is fi_pingpong's time and $4 is ECCL's.
median() {
  paste "$results/fabric" "$results/eccl" | awk "\$1 == $1 { print $2 }" | sort -g |
    sed -n "$(((rounds + 1) / 2))p"
}

printf '%10s %16s %10s %16s\n' bytes 'fi_pingpong, us' 'ECCL, us' 'bandwidth ratio'
for bytes in "${sizes[@]}"; do
  printf '%10d %16.1f %10.1f %16.2f\n' "$bytes" "$(median "$bytes" "\$2")" \
    "$(median "$bytes" "\$4")" "$(median "$bytes" "\$2 / \$4")"
done

# Open MPI's matching layer (mtl) does not take a provider that stays within a host. Its
# other layer hangs on shm at 32 MiB.
open_mpi=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include "$provider" --mca btl self)
[[ $provider != shm ]] ||
  open_mpi=(--mca pml ob1 --mca btl "self,ofi" --mca btl_ofi_mode 2 --mca btl_ofi_provider_include shm)
FI_TCP_IFACE=lo ECCL_SOCKET_IFNAME=lo ECCL_TRANSPORT=ofi ECCL_OFI_PROVIDER=$provider \
  timeout 300 mpirun -n 2 --bind-to core "${open_mpi[@]}" "${program%/*}/eccl-perf" all_reduce \
  -b 8 -e 16M -f 2 --compare mpi --brief
