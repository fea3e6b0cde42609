#include "host.h"

#include <eccl.h>
#include <stdio.h>

static const struct section {
  ecclInfoTopic_t topic;
  const char *title, *mark_means;
} sections[] = {
    {ecclInfoTransports, "Transports", "allowed"},
    {ecclInfoFabricProviders, "Fabric providers", "chosen"},
    {ecclInfoInterfaces, "Network interfaces", "offered to peers"},
    {ecclInfoVectorInstructions, "Vector instructions", "on this processor"},
    {ecclInfoDeviceAdaptors, "Device adaptors", "usable"},
    {ecclInfoAlgorithms, "Algorithms", "forced"},
    {ecclInfoSettings, "Settings", "set"},
};

#define NAME_WIDTH 22
#define VALUE_WIDTH 12

static void print_item(const ecclInfo_t *item, void *printed) {
  printf("  %c %-*s", item->active ? '*' : ' ', *item->value || *item->description ? NAME_WIDTH : 0,
         item->name);
  if (*item->value)
    printf(" %-*s", *item->description ? VALUE_WIDTH : 0, item->value);
  printf("%s%s\n", *item->description ? " " : "", item->description);
  ++*(int *)printed;
}

static void print_setting(const ecclInfo_t *item, void *printed) {
  ecclInfo_t setting = *item;
  if (!*setting.value)
    setting.value = "-";
  print_item(&setting, printed);
}

static void skip_item(const ecclInfo_t *item, void *unused) {
  (void)item, (void)unused;
}

bool host_describe(void) {
  int version = 0;
  ecclGetVersion(&version);
  printf("ECCL %d.%d.%d\n", version / 10000, version / 100 % 100, version % 100);

  /* If a setting has a bad value, every other list would only repeat that error. */
  bool are_readable = ecclGetInfo(ecclInfoSettings, skip_item, NULL) == ecclSuccess;
  bool is_ok = true;
  for (size_t i = 0; i < sizeof sections / sizeof *sections; i++) {
    const struct section *section = &sections[i];
    if (!are_readable && section->topic != ecclInfoSettings)
      continue;
    printf("\n%s (* %s)\n", section->title, section->mark_means);
    int printed = 0;
    ecclInfoVisitor_t print = section->topic == ecclInfoSettings ? print_setting : print_item;
    if (ecclGetInfo(section->topic, print, &printed) != ecclSuccess) {
      printf("  ! %s\n", ecclGetLastError(NULL));
      is_ok = false;
    } else if (!printed) {
      puts("    none");
    }
  }
  return is_ok;
}
