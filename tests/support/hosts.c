#include "support/hosts.h"

#include "support/check.h"
#include "support/job.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <unistd.h>

enum { PATH_SIZE = 32, COMMAND_SIZE = 2048 };

static const char *path_of(int host, char path[PATH_SIZE]) {
  snprintf(path, PATH_SIZE, "/run/netns/host%d", host);
  return path;
}

bool has_host(int host) {
  return access(path_of(host, (char[PATH_SIZE]){0}), F_OK) == 0;
}

void enter_host(int host) {
  int network = open(path_of(host, (char[PATH_SIZE]){0}), O_RDONLY | O_CLOEXEC);
  CHECK(network >= 0);
  CHECK_EQUAL(setns(network, CLONE_NEWNET), 0);
  close(network);
  set_variable("ECCL_SOCKET_IFNAME", NULL);
}

static void run_in(const char *shell_command, const char *format, va_list arguments) {
  FILE *shell = popen(shell_command, "w");
  CHECK(shell);
  vfprintf(shell, format, arguments);
  CHECK_EQUAL(pclose(shell), 0);
}

void run_here(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  run_in("sh -e", format, arguments);
  va_end(arguments);
}

/* The first process of the namespaces stays on the switch. */
void run_on_switch(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  run_in("nsenter --net=/proc/1/ns/net sh -e", format, arguments);
  va_end(arguments);
}

static void move_ports(unsigned hosts, const char *first_command, const char *bridge,
                       const char *last_command) {
  char commands[COMMAND_SIZE] = "";
  for (int host = 0; hosts >> host; host++)
    if (hosts >> host & 1)
      snprintf(commands + strlen(commands), sizeof commands - strlen(commands),
               "link set port%d master %s\n", host, bridge);
  run_on_switch("ip -batch - <<END\n%s\n%s%s\nEND\n", first_command, commands, last_command);
}

void cut_off_hosts(unsigned hosts) {
  move_ports(hosts, "link add name island up type bridge", "island", "");
}

void reconnect_hosts(unsigned hosts) {
  move_ports(hosts, "", "switch", "link delete island");
}

long long bytes_sent_by_host(void) {
  FILE *file = fopen("/proc/thread-self/net/dev", "re");
  CHECK(file);
  char line[256];
  long long bytes = -1;
  while (fgets(line, sizeof line, file)) {
    char *field = strstr(line, "eth0:");
    /* Eight counts of what was received come first. */
    for (int i = 0; field && i <= 8; i++)
      bytes = strtoll(i ? field : field + strlen("eth0:"), &field, 10);
  }
  fclose(file);
  CHECK(bytes >= 0);
  return bytes;
}
