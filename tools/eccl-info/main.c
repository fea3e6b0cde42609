#include "host.h"

int main(void) {
  return host_describe() ? 0 : 1;
}
