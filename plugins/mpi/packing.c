/* Packing is a message from this process to itself. MPI_Pack would not do: it may add a header, and
 * it cannot take an element of 2 GiB or more. */
#include "packing.h"

#include <pthread.h>
#include <string.h>

#if MPI_VERSION >= 4
#define SENDRECV PMPI_Sendrecv_c
typedef MPI_Count message_count;
#else
#define SENDRECV PMPI_Sendrecv
typedef int message_count;
#endif

struct message {
  void *data;
  message_count count;
  MPI_Datatype type;
};

static bool convert(struct message from, struct message to) {
  /* Without the mutex, threads would receive each other's messages. */
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  int code = SENDRECV(from.data, from.count, from.type, 0, 0, to.data, to.count, to.type, 0, 0,
                      bridge_self(), MPI_STATUS_IGNORE);
  pthread_mutex_unlock(&mutex);
  return code == MPI_SUCCESS;
}

/* Describes a long buffer as whole chunks and a remainder, so that each count fits an int. */
static struct message packed_message(const void *packed, size_t bytes) {
  enum { CHUNK_BYTES = 1 << 20 };
  if (bytes <= CHUNK_BYTES)
    return (struct message){(void *)packed, (int)bytes, MPI_PACKED};
  MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_PACKED};
  int counts[] = {(int)(bytes / CHUNK_BYTES), (int)(bytes % CHUNK_BYTES)};
  MPI_Aint starts[] = {0, (MPI_Aint)(bytes - bytes % CHUNK_BYTES)};
  struct message message = {(void *)packed, 1, MPI_DATATYPE_NULL};
  PMPI_Type_contiguous(CHUNK_BYTES, MPI_PACKED, &parts[0]);
  PMPI_Type_create_struct(2, counts, starts, parts, &message.type);
  PMPI_Type_commit(&message.type);
  PMPI_Type_free(&parts[0]);
  return message;
}

/* For a short call, a message would cost more than the collective. */
static void copy_elements(const struct datatype *datatype, char *elements, char *packed,
                          size_t bytes, bool packs) {
  for (size_t done = 0; done < bytes; done += datatype->size, elements += datatype->extent)
    memcpy(packs ? packed + done : elements, packs ? elements : packed + done,
           bytes - done < datatype->size ? bytes - done : datatype->size);
}

static bool transfer(const struct datatype *datatype, const void *elements, size_t count,
                     const void *packed, size_t bytes, bool packs) {
  if (bytes == 0)
    return true;
  if (datatype->has_gap_only_at_end && elements) {
    copy_elements(datatype, (char *)elements, (char *)packed, bytes, packs);
    return true;
  }
  struct message typed = {(void *)elements, (message_count)count, datatype->handle};
  struct message contiguous = packed_message(packed, bytes);
  bool succeeded = packs ? convert(typed, contiguous) : convert(contiguous, typed);
  if (contiguous.type != MPI_PACKED)
    PMPI_Type_free(&contiguous.type);
  return succeeded;
}

bool packing_pack(const struct datatype *datatype, const void *elements, size_t count,
                  void *packed) {
  return transfer(datatype, elements, count, packed, count * datatype->size, true);
}

bool packing_unpack(const struct datatype *datatype, void *elements, size_t count,
                    const void *packed, size_t bytes) {
  return transfer(datatype, elements, count, packed, bytes, false);
}
