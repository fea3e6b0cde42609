#include "bootstrap/rank_table.h"

#include <stdio.h>
#include <stdlib.h>

#define MISSING_RANKS_SHOWN 8

static struct rank_name name_of_arrival(const struct rank_table *rank_table, int index) {
  int rank = rank_table->arrivals[index].rank;
  return rank_name_of(rank, &rank_table->infos[rank].host);
}

static ecclResult_t allocate(struct rank_table *rank_table, int size, struct error *error) {
  rank_table_free(rank_table);
  rank_table->arrivals = calloc((size_t)size, sizeof *rank_table->arrivals);
  rank_table->infos = calloc((size_t)size, sizeof *rank_table->infos);
  rank_table->is_ready = calloc((size_t)size, sizeof *rank_table->is_ready);
  if (!rank_table->arrivals || !rank_table->infos || !rank_table->is_ready)
    return error_set(error, ecclRemoteError, "the process that made the id is out of memory");
  rank_table->size = size;
  return ecclSuccess;
}

ecclResult_t rank_table_add(struct rank_table *rank_table, const struct hello *hello,
                            const struct join_request *request, struct placement *placement,
                            struct error *error) {
  if (!rank_table->size)
    TRY(allocate(rank_table, hello->size, error));
  if (hello->size != rank_table->size)
    return error_set(error, ecclInvalidUsage,
                     "the ranks disagree on their number: rank %d says %d, rank %d says %d",
                     rank_table->arrivals[0].rank, rank_table->size, hello->rank, hello->size);
  struct peer_info *info = &rank_table->infos[hello->rank];
  if (info->table_id)
    return error_set(error, ecclInvalidUsage,
                     "rank %d joined twice: as pid %d on %s and as pid %d on %s", hello->rank,
                     info->host.pid, info->host.name, request->info.host.pid,
                     request->info.host.name);
  *info = request->info;
  int index = rank_table->joined++;
  rank_table->arrivals[index] = (struct arrival){hello->rank, request->relay};
  placement->has_children = (index + 1) * FAN_OUT < rank_table->size;
  placement->must_move = index >= FAN_OUT;
  if (placement->must_move) {
    int parent = index / FAN_OUT - 1;
    placement->parent = rank_table->arrivals[parent].relay;
    placement->parent_name = name_of_arrival(rank_table, parent);
  }
  return ecclSuccess;
}

bool rank_table_holds(const struct rank_table *rank_table, const struct hello *hello) {
  return hello->rank < rank_table->size && rank_table->infos[hello->rank].table_id == hello->serial;
}

bool rank_table_is_complete(const struct rank_table *rank_table) {
  return rank_table->size && rank_table->joined == rank_table->size;
}

bool rank_table_mark_ready(struct rank_table *rank_table, int rank) {
  if (!rank_table_is_complete(rank_table) || rank_table->is_ready[rank])
    return false;
  rank_table->is_ready[rank] = true;
  rank_table->ready++;
  return true;
}

/* A stalled rank silences those below it in the tree, which all came after it. */
static void report_stalled(const struct rank_table *rank_table, char text[SETTING_TEXT_SIZE]) {
  int index = 0;
  while (index < rank_table->size - 1 && rank_table->is_ready[rank_table->arrivals[index].rank])
    index++;
  snprintf(text, SETTING_TEXT_SIZE, "%s joined and then stalled",
           name_of_arrival(rank_table, index).text);
}

static void report_missing(const struct rank_table *rank_table, char text[SETTING_TEXT_SIZE]) {
  char missing[SETTING_TEXT_SIZE] = "";
  int count = 0;
  for (int rank = 0; rank < rank_table->size; rank++) {
    char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    if (!rank_table->infos[rank].table_id && count++ < MISSING_RANKS_SHOWN)
      settings_list_name(missing, name);
  }
  snprintf(text, SETTING_TEXT_SIZE, "%d of %d ranks never arrived (%.200s%s)", count,
           rank_table->size, missing, count > MISSING_RANKS_SHOWN ? ", ..." : "");
}

const char *rank_table_report(const struct rank_table *rank_table, char text[SETTING_TEXT_SIZE]) {
  (rank_table_is_complete(rank_table) ? report_stalled : report_missing)(rank_table, text);
  return text;
}

void rank_table_free(struct rank_table *rank_table) {
  free(rank_table->arrivals);
  free(rank_table->infos);
  free(rank_table->is_ready);
}
