#!/usr/bin/env bash
# Usage: perf/network.sh ECCL-PERF loopback|shaped|capped|delayed [FLAG]...
#
# Times an all-reduce over TCP under Open MPI. ECCL-PERF is the path of that program, which gets the
# flags: `--compare mpi` adds Open MPI's own time.
#
# loopback: 2 ranks, from 8 B to 128 MiB.
# shaped:   64 MiB on 4 hosts of 2 ranks, made by hosts.sh with links of 1 Gbit/s.
# capped:   64 MiB on 2 hosts of 1 rank, with each flow limited to a quarter of such a link.
# delayed:  the same with a round trip of 20 ms instead.
# The last three are compared with the lower bound that follows from the rate that 8 parallel streams
# of iperf3 get on one link. HOSTS=N changes their number of hosts.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
bytes=$((64 << 20))
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1

loopback() {
  mpirun -n 2 --mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo \
    -x ECCL_TRANSPORT=tcp -x ECCL_SOCKET_IFNAME=lo \
    "$program" all_reduce -b 8 -e 128M -f 2 "$@"
}

# Prints the TCP rate of one link, in bytes a second.
link_rate() {
  "$here/hosts.sh" on host1 iperf3 --server --one-off >/dev/null &
  until [[ $("$here/hosts.sh" on host1 ss -Hltn sport 5201) ]]; do
    kill -0 $!
    sleep 0.1
  done
  "$here/hosts.sh" on host0 iperf3 --client host1 --parallel 8 --time 3 --omit 1 --json |
    jq '.end.sum_received.bits_per_second / 8'
}

# on_the_switch HOSTS RANKS_PER_HOST FLAG...
on_the_switch() {
  local hosts=$1 ranks_per_host=$2 rate slots
  rate=$(link_rate)
  slots=$(seq --separator , --format "host%g:$ranks_per_host" 0 $((hosts - 1)))
  # Each host looks like a whole machine to Open MPI, so it must be told that cores are shared.
  mpirun -n $((hosts * ranks_per_host)) --host "$slots" --bind-to none \
    --mca plm_rsh_agent "$here/remote-shell" --mca mpi_yield_when_idle 1 \
    --mca btl self,vader,tcp --mca btl_tcp_if_include 10.77.0.0/24 \
    "$program" all_reduce -b $bytes -e $bytes -J /run/times.json "${@:3}"
  jq --raw-output --argjson rate "$rate" --argjson hosts "$hosts" '
    def rounded: . * 100 | round / 100;
    .results[] | (2 * ($hosts - 1) / $hosts * .size / $rate * 1e6) as $bound
    | "# A link carries \($rate / 1e6 | rounded) MB/s, so the bound is \($bound / 1e3 | round) ms.",
      (("out_of_place", "in_place") as $place | .[$place]
       | "# Time over the bound, \($place): ECCL \(.time_us / $bound | rounded)"
         + if .mpi then ", MPI \(.mpi.time_us / $bound | rounded)" else "" end)' /run/times.json
}

program=${1:-}
case ${2:-} in
  loopback)
    loopback "${@:3}"
    exit
    ;;
  on-the-switch)
    on_the_switch "${@:3}"
    exit
    ;;
  shaped) hosts=${HOSTS:-4} ranks_per_host=2 links=() ;;
  capped) hosts=${HOSTS:-2} ranks_per_host=1 links=(--flow-rate 250mbit) ;;
  delayed) hosts=${HOSTS:-2} ranks_per_host=1 links=(--round-trip 20) ;;
  *)
    sed -n '2s/^# //p' "$0" >&2
    exit 2
    ;;
esac
hash iperf3 jq
exec "$here/hosts.sh" --rate 1gbit "${links[@]}" "$hosts" \
  "$0" "$(readlink -f "$program")" on-the-switch "$hosts" "$ranks_per_host" "${@:3}"
