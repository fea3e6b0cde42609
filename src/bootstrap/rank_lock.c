#include "bootstrap/rank_lock.h"

#include "base/fork.h"
#include "base/list.h"
#include "base/lock.h"
#include "net/socket.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct rank_lock {
  struct list link;
  uint64_t name;
  uint64_t table_id; /* from the communicator's peer_info */
  int socket;
};

static struct list locks = LIST_INITIALIZER(locks);
/* A process that has joined once belongs to the job, and may take any rank in later communicators.
 */
static atomic_bool has_joined;

/* The sockets are closed with all other owned descriptors. */
AFTER_FORK_IN_CHILD() {
  for (struct rank_lock *lock; (lock = LIST_POP(&locks, struct rank_lock, link));)
    free(lock);
  has_joined = false;
}

/* Every user can list abstract names, so only 32 bits of the key's digest go into one. */
uint64_t rank_lock_job(const struct unique_id *id, const struct key *key) {
  struct secret proof = key_for_same_user(key);
  uint64_t words[] = {hash_bytes(HASH_START, &proof, sizeof proof) >> 32, id->root.port, geteuid()};
  return hash_bytes(HASH_START, words, sizeof words);
}

static uint64_t name_of(uint64_t job, int rank, int size) {
  uint64_t place = (uint64_t)size << 32 | (uint32_t)rank;
  return hash_bytes(job, &place, sizeof place);
}

int rank_lock_take_root(uint64_t job) {
  return socket_listen_unix(name_of(job, 0, 0));
}

/* Several communicators of this process may have the same rank at the same id. */
static int listen_or_share(uint64_t name) {
  LIST_FOR_EACH(struct rank_lock, lock, &locks, link) {
    if (lock->name == name)
      return descriptor_own(fcntl(lock->socket, F_DUPFD_CLOEXEC, 0));
  }
  return socket_listen_unix(name);
}

/* Errors are ignored: without the lock, a duplicate of this rank merely waits for its timeout. */
void rank_lock_take(uint64_t job, int rank, int size, const struct peer_info *info) {
  has_joined = true;
  uint64_t name = name_of(job, rank, size);
  library_lock();
  struct rank_lock *lock = malloc(sizeof *lock);
  int socket = lock ? listen_or_share(name) : -1;
  if (socket >= 0) {
    *lock = (struct rank_lock){.name = name, .table_id = info->table_id, .socket = socket};
    list_append(&locks, &lock->link);
  } else {
    free(lock);
  }
  library_unlock();
}

void rank_lock_release(const struct peer_info *info) {
  ASSERT_LOCKED();
  LIST_FOR_EACH(struct rank_lock, lock, &locks, link) {
    if (lock->table_id == info->table_id) {
      list_remove(&lock->link);
      descriptor_close(&lock->socket);
      free(lock);
    }
  }
}

ecclResult_t rank_lock_check(uint64_t job, int rank, int size, struct error *error) {
  if (has_joined)
    return ecclSuccess;
  int socket = socket_connect_unix(name_of(job, rank, size));
  struct ucred holder;
  socklen_t length = sizeof holder;
  bool is_held = socket >= 0 &&
                 getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &holder, &length) == 0 &&
                 holder.uid == geteuid();
  descriptor_close(&socket);
  if (!is_held)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage,
                   "rank %d joined twice: pid %d on this host already has it in the running job at "
                   "ECCL_COMM_ID; a separate job needs its own ECCL_TOKEN",
                   rank, holder.pid);
}
