#!/usr/bin/env bash
# Usage: unshare --user --map-root-user --net small_sockets.sh COMMAND...
# With buffers this small, a connection that ends is most likely in the middle of a transfer.
set -euo pipefail

ip link set lo up mtu 1500
echo 4096 16384 16384 | tee /proc/sys/net/ipv4/tcp_{r,w}mem >/dev/null
exec "$@"
