/* The input is a unique id, and a value of ECCL_COMM_ID. No name is resolved and no
 * connection is made. */
#include "bootstrap/bootstrap.h"
#include "bootstrap/id.h"
#include "bootstrap/static_id.h"
#include "fuzz/input.h"
#include "net/connector.h"

static void read_id(struct input input) {
  ecclUniqueId id;
  struct unique_id content;
  struct error error;
  take(&input, &id, sizeof id);
  memcpy(&content, &id, sizeof content);
  if (id_check(&id, &error)) {
    INSIST(error.result == ecclInvalidArgument && *error.text);
    return;
  }
  struct connector connector = {.route = connector_route_to(&content.root, 0)};
  char report[SETTING_TEXT_SIZE];
  INSIST(connector.route.count >= 0 && connector.route.count < ROUTE_ADDRESSES);
  INSIST(*connector_report(&connector, report));
}

static void read_address(struct input input) {
  char text[SETTING_TEXT_SIZE] = "";
  char host[SETTING_TEXT_SIZE];
  uint16_t port = 0;
  take(&input, text, sizeof text - 1);
  if (static_id_split_address(text, host, &port))
    INSIST(*host && strstr(text, host) && port == strtoul(strrchr(text, ':') + 1, NULL, 10));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_id((struct input){data, size});
  read_address((struct input){data, size});
  return 0;
}
