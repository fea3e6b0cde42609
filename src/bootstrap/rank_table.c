#include "bootstrap/rank_table.h"

#include <stdio.h>
#include <stdlib.h>

#define MISSING_RANKS_SHOWN 8

static struct rank_name name_of_arrival(const struct rank_table *table, int index) {
  int rank = table->arrivals[index].rank;
  return rank_name_of(rank, &table->infos[rank].host);
}

static ecclResult_t allocate(struct rank_table *table, int size, struct error *error) {
  rank_table_free(table);
  table->arrivals = calloc((size_t)size, sizeof *table->arrivals);
  table->infos = calloc((size_t)size, sizeof *table->infos);
  table->is_ready = calloc((size_t)size, sizeof *table->is_ready);
  if (!table->arrivals || !table->infos || !table->is_ready)
    return error_set(error, ecclRemoteError, "the process that made the id is out of memory");
  table->size = size;
  return ecclSuccess;
}

/* The address from which a rank reached the root is the best guess at how other hosts reach it. For
 * the ranks on the root's own host, that is the address at which the root was reached. */
static void confirm_addresses(struct rank_table *table, int index, const struct socket_path *path) {
  bool is_first_remote = !path->is_local && !table->has_own_address;
  if (is_first_remote) {
    table->has_own_address = true;
    table->own_address = path->own.address;
  }
  for (int i = is_first_remote ? 0 : index; table->has_own_address && i <= index; i++) {
    const struct address *address =
        i == index && !path->is_local ? &path->peer.address : &table->own_address;
    listen_address_confirm(&table->arrivals[i].listener, address);
    listen_address_confirm(&table->infos[table->arrivals[i].rank].listen_address, address);
  }
}

ecclResult_t rank_table_add(struct rank_table *table, const struct hello *hello,
                            const struct socket_path *path, const struct join_request *request,
                            struct placement *placement, struct error *error) {
  if (!table->size)
    TRY(allocate(table, hello->size, error));
  if (hello->size != table->size)
    return error_set(error, ecclInvalidUsage,
                     "the ranks disagree on their number: rank %d says %d, rank %d says %d",
                     table->arrivals[0].rank, table->size, hello->rank, hello->size);
  struct peer_info *info = &table->infos[hello->rank];
  if (info->table_id)
    return error_set(error, ecclInvalidUsage,
                     "rank %d joined twice: as pid %d on %s and as pid %d on %s", hello->rank,
                     info->host.pid, info->host.name, request->info.host.pid,
                     request->info.host.name);
  *info = request->info;
  int index = table->joined++;
  table->arrivals[index] = (struct arrival){hello->rank, request->listener};
  confirm_addresses(table, index, path);
  /* The children of the rank at `index` are the FAN_OUT ranks from (index + 1) * FAN_OUT on. */
  placement->has_children = (index + 1) * FAN_OUT < table->size;
  placement->must_move = index >= FAN_OUT;
  if (placement->must_move) {
    int parent = index / FAN_OUT - 1;
    placement->parent = table->arrivals[parent].listener;
    placement->parent_name = name_of_arrival(table, parent);
  }
  return ecclSuccess;
}

bool rank_table_contains(const struct rank_table *table, const struct hello *hello) {
  return hello->rank < table->size && table->infos[hello->rank].table_id == hello->serial;
}

bool rank_table_has_rank(const struct rank_table *table, int rank) {
  return rank < table->size && table->infos[rank].table_id;
}

bool rank_table_is_complete(const struct rank_table *table) {
  return table->size && table->joined == table->size;
}

bool rank_table_mark_ready(struct rank_table *table, int rank) {
  if (!rank_table_is_complete(table) || table->is_ready[rank])
    return false;
  table->is_ready[rank] = true;
  table->ready++;
  return true;
}

/* A stalled rank does not forward READY for the ranks below it. Those all joined after it, so the
 * first rank that is not ready is the one to blame. */
static void report_stalled(const struct rank_table *table, char text[SETTING_TEXT_SIZE]) {
  int index = 0;
  while (index < table->size - 1 && table->is_ready[table->arrivals[index].rank])
    index++;
  snprintf(text, SETTING_TEXT_SIZE, "%s joined and then stalled",
           name_of_arrival(table, index).text);
}

static void report_missing(const struct rank_table *table, char text[SETTING_TEXT_SIZE]) {
  char missing[SETTING_TEXT_SIZE] = "";
  int count = 0;
  for (int rank = 0; rank < table->size; rank++) {
    char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    if (!table->infos[rank].table_id && count++ < MISSING_RANKS_SHOWN)
      settings_list_name(missing, name);
  }
  snprintf(text, SETTING_TEXT_SIZE, "%d of %d ranks never arrived (%.200s%s)", count, table->size,
           missing, count > MISSING_RANKS_SHOWN ? ", ..." : "");
}

const char *rank_table_report(const struct rank_table *table, char text[SETTING_TEXT_SIZE]) {
  (rank_table_is_complete(table) ? report_stalled : report_missing)(table, text);
  return text;
}

void rank_table_free(struct rank_table *table) {
  free(table->arrivals);
  free(table->infos);
  free(table->is_ready);
}
