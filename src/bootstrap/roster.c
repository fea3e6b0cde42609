#include "bootstrap/roster.h"

#include <stdio.h>
#include <stdlib.h>

#define MISSING_RANKS_SHOWN 8

static struct name name_of_arrival(const struct roster *roster, int index) {
  int rank = roster->arrivals[index].rank;
  return name_of_rank(rank, &roster->infos[rank].host);
}

static ecclResult_t allocate(struct roster *roster, int size, struct error *error) {
  roster_free(roster);
  roster->arrivals = calloc((size_t)size, sizeof *roster->arrivals);
  roster->infos = calloc((size_t)size, sizeof *roster->infos);
  roster->is_ready = calloc((size_t)size, sizeof *roster->is_ready);
  if (!roster->arrivals || !roster->infos || !roster->is_ready)
    return error_set(error, ecclRemoteError, "the process that made the id is out of memory");
  roster->size = size;
  return ecclSuccess;
}

ecclResult_t roster_enrol(struct roster *roster, const struct hello *hello,
                          const struct join_request *request, struct placement *placement,
                          struct error *error) {
  if (!roster->size)
    TRY(allocate(roster, hello->size, error));
  if (hello->size != roster->size)
    return error_set(error, ecclInvalidUsage,
                     "the ranks disagree on their number: rank %d says %d, rank %d says %d",
                     roster->arrivals[0].rank, roster->size, hello->rank, hello->size);
  struct peer_info *info = &roster->infos[hello->rank];
  if (info->table_id)
    return error_set(error, ecclInvalidUsage,
                     "rank %d joined twice: as pid %d on %s and as pid %d on %s", hello->rank,
                     info->host.pid, info->host.name, request->info.host.pid,
                     request->info.host.name);
  *info = request->info;
  int index = roster->joined++;
  roster->arrivals[index] = (struct arrival){hello->rank, request->relay};
  placement->has_children = (index + 1) * FAN_OUT < roster->size;
  placement->must_move = index >= FAN_OUT;
  if (placement->must_move) {
    int parent = index / FAN_OUT - 1;
    placement->parent = roster->arrivals[parent].relay;
    placement->parent_name = name_of_arrival(roster, parent);
  }
  return ecclSuccess;
}

bool roster_holds(const struct roster *roster, const struct hello *hello) {
  return hello->rank < roster->size && roster->infos[hello->rank].table_id == hello->serial;
}

bool roster_is_complete(const struct roster *roster) {
  return roster->size && roster->joined == roster->size;
}

bool roster_mark_ready(struct roster *roster, int rank) {
  if (!roster_is_complete(roster) || roster->is_ready[rank])
    return false;
  roster->is_ready[rank] = true;
  roster->ready++;
  return true;
}

/* A stalled rank silences those below it in the tree, which all came after it. */
static void report_stalled(const struct roster *roster, char text[SETTING_TEXT_SIZE]) {
  int index = 0;
  while (index < roster->size - 1 && roster->is_ready[roster->arrivals[index].rank])
    index++;
  snprintf(text, SETTING_TEXT_SIZE, "%s joined and then stalled",
           name_of_arrival(roster, index).text);
}

static void report_missing(const struct roster *roster, char text[SETTING_TEXT_SIZE]) {
  char missing[SETTING_TEXT_SIZE] = "";
  int count = 0;
  for (int rank = 0; rank < roster->size; rank++) {
    char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    if (!roster->infos[rank].table_id && count++ < MISSING_RANKS_SHOWN)
      settings_list_name(missing, name);
  }
  snprintf(text, SETTING_TEXT_SIZE, "%d of %d ranks never arrived (%.200s%s)", count, roster->size,
           missing, count > MISSING_RANKS_SHOWN ? ", ..." : "");
}

const char *roster_report(const struct roster *roster, char text[SETTING_TEXT_SIZE]) {
  (roster_is_complete(roster) ? report_stalled : report_missing)(roster, text);
  return text;
}

void roster_free(struct roster *roster) {
  free(roster->arrivals);
  free(roster->infos);
  free(roster->is_ready);
}
