"""Usage: delay.py MILLISECONDS TAP TAP

Passes the packets of each tap device to the other after a delay, for perf/hosts.sh. Not every
kernel has netem. The packets stay unsegmented, so that one process keeps up with several Gbit/s.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x0002, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4, TUN_F_TSO6 = 0x1, 0x2, 0x4
MAX_PACKET_BYTES = 1 << 17


def open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), flags))
    fcntl.ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6)
    return tap


def forward(delay: float, near: int, far: int) -> None:
    queue: deque[tuple[float, int, bytes]] = deque()
    while True:
        timeout = max(0.0, queue[0][0] - time.monotonic()) if queue else None
        for tap in select.select([near, far], [], [], timeout)[0]:
            packet = os.read(tap, MAX_PACKET_BYTES)
            queue.append((time.monotonic() + delay, far if tap == near else near, packet))
        while queue and queue[0][0] <= time.monotonic():
            _, destination, packet = queue.popleft()
            os.write(destination, packet)


def main() -> None:
    milliseconds, *names = sys.argv[1:]
    near, far = map(open_tap, names)
    # The caller goes on once the devices have a carrier.
    if os.fork() == 0:
        forward(float(milliseconds) / 1000, near, far)


if __name__ == "__main__":
    main()
