#!/usr/bin/env bash
# Usage: perf/network.sh ECCL-PERF loopback [FLAG]...
#        perf/network.sh ECCL-PERF shaped [FLAG]...
#
# Times an all-reduce over TCP under Open MPI. ECCL-PERF is the path of that program, which gets the
# flags: `--compare mpi` adds Open MPI's own time.
#
# loopback: 2 ranks, from 8 B to 128 MiB.
# shaped:   64 MiB on 4 hosts of 2 ranks, made by hosts.sh with links of 1 Gbit/s. The times are
#           compared with the lower bound that follows from the rate that iperf3 gets on one link.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
hosts=4
ranks_per_host=2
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
  "$here/hosts.sh" on host0 iperf3 --client host1 --time 2 --omit 1 --json |
    jq '.end.sum_received.bits_per_second / 8'
}

on_the_switch() {
  local rate slots
  rate=$(link_rate)
  slots=$(seq --separator , --format "host%g:$ranks_per_host" 0 $((hosts - 1)))
  # Each host looks like a whole machine to Open MPI, so it must be told that cores are shared.
  mpirun -n $((hosts * ranks_per_host)) --host "$slots" --bind-to none \
    --mca plm_rsh_agent "$here/remote-shell" --mca mpi_yield_when_idle 1 \
    --mca btl self,vader,tcp --mca btl_tcp_if_include 10.77.0.0/24 \
    "$program" all_reduce -b $bytes -e $bytes -J /run/times.json "$@"
  jq --raw-output --argjson rate "$rate" --argjson hosts $hosts '
    def rounded: . * 100 | round / 100;
    .results[] | (2 * ($hosts - 1) / $hosts * .size / $rate * 1e6) as $bound
    | "# A link carries \($rate / 1e6 | rounded) MB/s, so the bound is \($bound / 1e3 | round) ms.",
      (("out_of_place", "in_place") as $place | .[$place]
       | "# Time over the bound, \($place): ECCL \(.time_us / $bound | rounded)"
         + if .mpi then ", MPI \(.mpi.time_us / $bound | rounded)" else "" end)' /run/times.json
}

program=${1:-}
case ${2:-} in
  loopback) loopback "${@:3}" ;;
  shaped)
    hash iperf3 jq
    exec "$here/hosts.sh" --rate 1gbit $hosts "$0" "$(readlink -f "$program")" on-the-switch "${@:3}"
    ;;
  on-the-switch) on_the_switch "${@:3}" ;;
  *)
    sed -n '2,3s/^# //p' "$0" >&2
    exit 2
    ;;
esac
