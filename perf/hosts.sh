#!/usr/bin/env bash
# Usage: perf/hosts.sh [--rate RATE] [--flow-rate RATE] [--round-trip MILLISECONDS] COUNT COMMAND...
#        perf/hosts.sh on HOST COMMAND...
#
# The first form makes COUNT hosts out of network namespaces and runs COMMAND on the switch that
# joins them. From there, the second form runs a command on one host.
#
# Host N, from 0, is called hostN. Its eth0 has 10.77.0.(N+1) and fd77::(N+1), and leads to portN of
# the switch: `ip link set portN nomaster` cuts it off and `... master switch` brings it back.
#
# --rate, such as 1gbit, limits each link in each direction. --flow-rate limits each TCP connection in
# each direction, and needs nftables. --round-trip delays every link by a quarter of that time each
# way, and needs Python.
#
# Everything lives in private namespaces, so the machine's own interfaces are untouched, and the
# kernel removes the hosts and their processes when COMMAND ends. The exit status is COMMAND's, or 77
# if this machine allows no namespaces.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# shape TC_ARGUMENT...
shape() {
  [[ $rate == unlimited ]] || tc "$@" tbf rate "$rate" burst 256kb latency 20ms
}

# Each new connection of the host is marked with the next of 64 classes.
cap_flows() {
  local host=$1 class
  ip netns exec "$host" nft -f - <<END
table inet flows {
  chain out {
    type filter hook postrouting priority 0
    ct mark 0 ct mark set numgen inc mod 64 offset 1
    meta priority set ct mark map { $(for class in {1..64}; do printf '%d : 1:%x, ' "$class" "$class"; done) }
  }
}
END
  {
    echo "qdisc add dev eth0 root handle 1: htb"
    echo "class add dev eth0 parent 1: classid 1:100 htb rate ${rate/unlimited/100gbit} burst 256kb cburst 256kb quantum 65536"
    for ((class = 1; class <= 64; class++)); do
      printf 'class add dev eth0 parent 1:100 classid 1:%x htb rate 1mbit ceil %s cburst 64kb quantum 65536\n' \
        "$class" "$flow_rate"
    done
  } | tc -netns "$host" -batch -
}

# Puts a delay between the port and the switch.
delay_port() {
  local port=$1
  ip -batch - <<END
tuntap add near-$port mode tap
tuntap add far-$port mode tap
link add name via-$port up type bridge
link set $port master via-$port
link set near-$port up master via-$port txqueuelen 10000
link set far-$port up master switch txqueuelen 10000
END
  python3 "$(dirname "$(readlink -f "$0")")/delay.py" "$((round_trip * 25))e-2" "near-$port" "far-$port"
}

add_host() {
  local host=host$1 port=port$1 number=$(($1 + 1))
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
  shape qdisc add dev "$port" root
  if [[ $flow_rate == unlimited ]]; then
    shape -netns "$host" qdisc add dev eth0 root
  else
    cap_flows "$host"
  fi
  ((round_trip == 0)) || delay_port "$port"
  echo "10.77.0.$number $host" >>/run/hosts
}

build_cluster() {
  local count=$1 index
  mount -t tmpfs hosts /run
  mkdir /run/uts
  echo "127.0.0.1 localhost $HOSTNAME" >/run/hosts
  ip link set lo up
  ip link add name switch up type bridge
  ip address add 10.77.0.254/24 dev switch
  for ((index = 0; index < count; index++)); do
    add_host "$index"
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
  exec "${unshare[@]}" "$BASH" "$0" "${options[@]}" isolated "$@"
}

rate=unlimited flow_rate=unlimited round_trip=0 options=()
while (($# > 2)); do
  case $1 in
    --rate) rate=$2 ;;
    --flow-rate) flow_rate=$2 ;;
    --round-trip) round_trip=$2 ;;
    *) break ;;
  esac
  options+=("${@:1:2}")
  shift 2
done

if [[ ${1:-} == on && $# -gt 2 ]]; then
  exec nsenter --uts="/run/uts/$2" ip netns exec "$2" "${@:3}"
elif [[ ${1:-} == isolated && $$ == 1 ]]; then
  build_cluster "$2"
  # No exec here, because the first process of a PID namespace ignores signals such as Ctrl-C.
  "${@:3}"
  exit
elif [[ ${1:-} =~ ^[1-9][0-9]*$ && $1 -le 250 && $# -gt 1 && $round_trip =~ ^(0|[1-9][0-9]*)$ ]]; then
  isolate "$@"
fi
sed -n '2,3s/^# //p' "$0" >&2
exit 2
