#include "transport/shm/loans.h"

#include "base/fork.h"
#include "base/lock.h"
#include "memory/mapping.h"

#include <stdlib.h>

/* A peer's segment, mapped once for all channels to its process. */
struct view {
  struct list link;
  uint64_t process, segment;
  struct mapping mapping;
  int users;
};

static struct list views = LIST_INITIALIZER(views);

AFTER_FORK_IN_CHILD() {
  list_init(&views);
}

/* ---- Lending ---- */

/* False if the peer cannot be shown these bytes. */
static bool show(struct loans *loans, struct channel *channel, const void *address, size_t bytes,
                 struct location *location) {
  struct heap_location place;
  if (!heap_find(address, bytes, &place))
    return false;
  if (!(loans->segments_shown >> place.segment & 1)) {
    struct packet packet = channel_packet(channel, PACKET_MEMORY);
    packet.header.words[MEMORY_IS_SEGMENT] = true;
    packet.header.words[MEMORY_SEGMENT] = place.segment;
    if (!connection_pass_descriptor(channel->connection, &packet, place.descriptor))
      return false;
    loans->segments_shown |= UINT64_C(1) << place.segment;
  }
  *location = (struct location){PLACE_LOAN, place.segment, place.offset};
  return true;
}

bool loans_send(struct loans *loans, struct channel *channel, const struct send_request *send,
                struct location locations[2]) {
  size_t bytes = send->frame.bytes;
  if (send->is_reply && loans->answer_owed) {
    if (!send->state.buffer)
      library_copy(loans->answer_owed, send->payload, bytes);
    locations[0].place = PLACE_ANSWERED;
    return true;
  }
  /* A recall ends a channel, and the message lane outlives the failure of one of its handles. */
  if (!send->allows_zero_copy || send->state.buffer || channel->channel_kind == CHANNEL_P2P ||
      !show(loans, channel, send->payload, bytes, &locations[0]))
    return false;
  if (send->reply_to && loans->asked - loans->answered < OPEN_QUESTIONS &&
      show(loans, channel, send->reply_to, bytes, &locations[1])) {
    unsigned index = loans->asked++ % OPEN_QUESTIONS;
    loans->questions[index].address = send->reply_to;
    loans->questions[index].bytes = bytes;
  }
  return true;
}

void loans_recall(struct loans *loans) {
  for (; loans->answered != loans->asked; loans->answered++) {
    unsigned index = loans->answered % OPEN_QUESTIONS;
    heap_unshare_pages(loans->questions[index].address, loans->questions[index].bytes);
  }
}

/* ---- Borrowing ---- */

static char *find(const struct loans *loans, struct channel *channel, struct location location,
                  size_t bytes) {
  char *address = NULL;
  if (location.segment < HEAP_SEGMENTS) {
    if (!loans->views || !loans->views[location.segment])
      return NULL;
    address = mapping_at(&loans->views[location.segment]->mapping, location.offset, bytes);
  }
  if (!address)
    channel_reject(channel);
  return address;
}

const void *loans_borrow(struct loans *loans, struct channel *channel, const struct cell *cell,
                         size_t bytes) {
  struct location answer = cell->answer;
  if (answer.place == PLACE_LOAN && !(loans->reply_to = find(loans, channel, answer, bytes)))
    return NULL;
  return find(loans, channel, cell->location, bytes);
}

const void *loans_next_answer(const struct loans *loans, size_t bytes) {
  unsigned index = loans->answered % OPEN_QUESTIONS;
  bool fits = loans->answered != loans->asked && loans->questions[index].bytes == bytes;
  return fits ? loans->questions[index].address : NULL;
}

static struct view *open_view(uint64_t process, uint64_t segment, int descriptor) {
  LIST_FOR_EACH(struct view, view, &views, link) {
    if (view->process == process && view->segment == segment)
      return view;
  }
  struct view *view = calloc(1, sizeof *view);
  if (!view || !mapping_open(&view->mapping, descriptor, false)) {
    free(view);
    return NULL;
  }
  view->process = process;
  view->segment = segment;
  list_append(&views, &view->link);
  return view;
}

void loans_map(struct loans *loans, struct channel *channel, const struct receive_buffer *buffer) {
  uint64_t segment = buffer->packet.header.words[MEMORY_SEGMENT];
  if (!loans->views)
    loans->views = calloc(HEAP_SEGMENTS, sizeof(struct view *));
  if (segment >= HEAP_SEGMENTS || (loans->views && loans->views[segment]))
    channel_reject(channel);
  else if (loans->views && (loans->views[segment] = open_view(channel->connection->process, segment,
                                                              buffer->descriptor)))
    loans->views[segment]->users++;
  else
    channel_break(channel, "cannot map the ecclMemAlloc memory of");
}

void loans_close(struct loans *loans) {
  for (int segment = 0; loans->views && segment < HEAP_SEGMENTS; segment++) {
    struct view *view = loans->views[segment];
    if (view && --view->users == 0) {
      list_remove(&view->link);
      mapping_close(&view->mapping);
      free(view);
    }
  }
  free(loans->views);
}
