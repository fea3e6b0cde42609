#!/usr/bin/env bash
# Usage: perf/hosts.sh [--rate RATE] COUNT COMMAND...
#        perf/hosts.sh on HOST COMMAND...
#
# The first form makes COUNT hosts out of network namespaces and runs COMMAND on the switch that
# joins them. From there, the second form runs a command on one host.
#
# Host N, from 0, is called hostN. Its eth0 has 10.77.0.(N+1) and fd77::(N+1), and leads to portN of
# the switch: `ip link set portN nomaster` cuts it off and `... master switch` brings it back. RATE,
# such as 1gbit, limits each link in each direction.
#
# Everything lives in private namespaces, so the machine's own interfaces are untouched, and the
# kernel removes the hosts and their processes when COMMAND ends. The exit status is COMMAND's, or 77
# if this machine allows no namespaces.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

shape() {
  local rate=$1
  shift
  [[ $rate == unlimited ]] || tc "$@" root tbf rate "$rate" burst 256kb latency 20ms
}

add_host() {
  local host=host$1 port=port$1 number=$(($1 + 1)) rate=$2
  ip netns add "$host"
  touch "/run/uts/$host"
  unshare --uts="/run/uts/$host" hostname "$host"
  ip link add name "$port" up master switch type veth peer name eth0 netns "$host"
  ip -netns "$host" -batch - <<END
link set lo up
link set eth0 up
address add 10.77.0.$number/24 dev eth0
address add fd77::$number/64 dev eth0 nodad
END
  shape "$rate" qdisc add dev "$port"
  shape "$rate" -netns "$host" qdisc add dev eth0
  echo "10.77.0.$number $host" >>/run/hosts
}

build_cluster() {
  local count=$1 rate=$2 index
  mount -t tmpfs hosts /run
  mkdir /run/uts
  echo "127.0.0.1 localhost $HOSTNAME" >/run/hosts
  ip link set lo up
  ip link add name switch up type bridge
  ip address add 10.77.0.254/24 dev switch
  for ((index = 0; index < count; index++)); do
    add_host "$index" "$rate"
  done
  mount --bind /run/hosts /etc/hosts
}

isolate() {
  local unshare=(unshare --net --mount-proc --pid --kill-child)
  hash ip unshare
  "${unshare[@]}" true 2>/dev/null || unshare+=(--map-root-user)
  if ! "${unshare[@]}" ip link add name switch type bridge; then
    echo "Skipped: this machine does not let ${USER:-this user} make network namespaces." >&2
    exit 77
  fi
  exec "${unshare[@]}" "$BASH" "$0" isolated "$@"
}

rate=unlimited
if [[ ${1:-} == --rate && $# -gt 2 ]]; then
  rate=$2
  shift 2
fi

if [[ ${1:-} == on && $# -gt 2 ]]; then
  exec nsenter --uts="/run/uts/$2" ip netns exec "$2" "${@:3}"
elif [[ ${1:-} == isolated && $$ == 1 ]]; then
  build_cluster "$3" "$2"
  # No exec here, because the first process of a PID namespace ignores signals such as Ctrl-C.
  "${@:4}"
  exit
elif [[ ${1:-} =~ ^[1-9][0-9]*$ && $1 -le 250 && $# -gt 1 ]]; then
  isolate "$rate" "$@"
fi
sed -n '2,3s/^# //p' "$0" >&2
exit 2
