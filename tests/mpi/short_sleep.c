/* When preloaded, makes the deadline of the bridge's handshake pass forty times as fast. */
#include <unistd.h>

unsigned sleep(unsigned seconds) {
  return (unsigned)usleep(seconds * 25000);
}
