#include "transport/shm/store_choice.h"

#include "base/clock.h"
#include "transport/long_copy.h"
#include "transport/transport.h"

/* One write in so many is timed, and one in so many is made in another way. Both are odd, so that
 * the samples do not all fall on the same chunk of a call. */
enum { SAMPLE_INTERVAL = 7, TRIAL_INTERVAL = 9 * SAMPLE_INTERVAL };

static enum store_way best_way(const struct store_choice *choice) {
  /* The reader may be slower with memory than with a cache, so the writer must gain clearly. */
  static const float handicaps[STORE_WAYS] = {1, 1.1F, 1.5F};
  enum store_way best = STORE_MEMCPY;
  for (enum store_way way = best + 1; way < STORE_WAYS; way++)
    if (choice->time_per_byte[way] * handicaps[way] < choice->time_per_byte[best] * handicaps[best])
      best = way;
  return best;
}

/* A page fault or an interruption makes one write far slower, but nothing makes one far faster. */
static void add_sample(float *estimate, float sample) {
  float most = *estimate > 0 && sample > 2 * *estimate ? 2 * *estimate : sample;
  *estimate = *estimate > 0 && most > *estimate / 2 ? (*estimate + most) / 2 : most;
}

struct timed_write store_choice_begin(struct store_choice *choice) {
  unsigned number = choice->writes++;
  unsigned others_ahead = number % TRIAL_INTERVAL == SAMPLE_INTERVAL
                              ? 1 + number / TRIAL_INTERVAL % (STORE_WAYS - 1)
                              : 0;
  return (struct timed_write){(best_way(choice) + others_ahead) % STORE_WAYS,
                              number % SAMPLE_INTERVAL ? 0 : clock_now()};
}

void store_choice_end(struct store_choice *choice, struct timed_write write, size_t bytes) {
  if (write.start)
    add_sample(&choice->time_per_byte[write.way],
               (float)(clock_now() - write.start) / (float)bytes);
}

void store_choice_copy(struct store_choice *choice, void *to, const void *from, size_t bytes) {
  struct timed_write write =
      frame_is_long(bytes) ? store_choice_begin(choice) : (struct timed_write){0};
  if (write.way == STORE_MEMCPY)
    library_copy(to, from, bytes);
  else
    long_copy(to, from, bytes, write.way == STORE_NONTEMPORAL);
  store_choice_end(choice, write, bytes);
}
