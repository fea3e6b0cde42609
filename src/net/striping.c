#include "net/striping.h"

#include "base/log.h"

/* A trial has three phases, each of this many samples in which the network was the limit. */
#define SAMPLES 11
/* Flows with a short round trip settle sooner. */
#define SHORT_SETTLING_SAMPLES 2
#define MIN_SAMPLE_TIME (10 * MILLISECOND)
#define MAX_IDLE_SAMPLES 20
/* A trial skips at most this many samples after a switch, since extra flows may fail to open. */
#define MAX_SWITCHING_SAMPLES 100
/* From this round trip on, new flows take so long to gather speed that a trial is costly. It is
 * then made only if the send buffer runs out before the link is full. */
#define LONG_ROUND_TRIP (5 * MILLISECOND)
/* New flows need this many bytes to get through their slow start, for each second of a round trip.
 */
#define SETTLING_RATE 1e9
/* Extra flows cost descriptors and compete with other traffic, so they must gain this much. */
#define MIN_GAIN 1.2
/* The time between trials grows while they agree, since one of the two ways is the slower. */
#define FIRST_PAUSE (16 * SECOND)
#define LONGEST_PAUSE (1024 * SECOND)
#define PAUSE_GROWTH 4

enum phase { MEASURING_PRESENT_WAY, SETTLING, MEASURING_OTHER_WAY };

/* Of the connections that have ever fallen behind. */
struct totals {
  uint64_t acknowledged, acknowledged_on_extra_flows, peer_limited_us, buffer_limited_us;
  bool has_queue, is_opening_flows;
  bool fills_link;    /* packets wait on their way */
  int64_t round_trip; /* the longest of the flows that are sending */
};

static struct striping {
  struct list *connections;
  const struct identity *self;
  bool is_on;
  double total_rate;

  int64_t next_trial, pause;
  enum phase phase;
  struct watcher timer;
  int64_t sampled_at; /* 0 if the last sample did not count */
  struct totals last;
  uint64_t acknowledged_at_switch;
  int idle_samples, switching_samples, samples;
  double rates[SAMPLES];
} striping;

#define FOR_EACH_CONNECTION(item) LIST_FOR_EACH(struct connection, item, striping.connections, link)

static void use_flows(struct connection *connection) {
  connection->is_striped = striping.is_on;
  if (!striping.is_on || connection->has_requested_flows || connection->state != CONNECTION_OPEN)
    return;
  int count = 0;
  FOR_EACH_CONNECTION(other) {
    count += other->state == CONNECTION_OPEN && other->has_requested_flows;
  }
  if (count < MAX_STRIPED_CONNECTIONS) {
    connection->has_requested_flows = true;
    handshake_connect_flows(connection, striping.self);
  }
}

/* A connection starts to use its flows when it next falls behind. */
static void set_on(bool is_on) {
  striping.is_on = is_on;
  FOR_EACH_CONNECTION(connection) {
    connection->is_striped &= is_on;
  }
}

static int compare_rates(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void end_trial(double other_rate, int64_t now) {
  bool was_on = !striping.is_on;
  double single = was_on ? other_rate : striping.total_rate;
  double striped = was_on ? striping.total_rate : other_rate;
  set_on(striped > MIN_GAIN * single);
  striping.total_rate = striping.is_on ? striped : single;
  striping.pause = striping.pause && striping.is_on == was_on
                       ? clock_earlier(PAUSE_GROWTH * striping.pause, LONGEST_PAUSE)
                       : FIRST_PAUSE;
  striping.next_trial = now + striping.pause;
  LOG(LOG_INFO,
      "TCP sends %.0f MB/s on one flow a connection and %.0f MB/s on several, so it uses %s",
      single / 1e6, striped / 1e6, striping.is_on ? "several" : "one");
}

static void end_phase(int64_t now) {
  qsort(striping.rates, (size_t)striping.samples, sizeof *striping.rates, compare_rates);
  /* Stalls and slow starts only ever lower a sample. */
  double rate = striping.rates[3 * striping.samples / 4];
  striping.samples = 0;
  if (striping.phase == SETTLING && striping.is_on &&
      (double)(striping.last.acknowledged - striping.acknowledged_at_switch) * SECOND <
          SETTLING_RATE * (double)striping.last.round_trip)
    return;
  if (striping.phase == MEASURING_PRESENT_WAY) {
    striping.total_rate = rate;
    striping.acknowledged_at_switch = striping.last.acknowledged;
    striping.switching_samples = 0;
    set_on(!striping.is_on);
  } else if (striping.phase == MEASURING_OTHER_WAY) {
    end_trial(rate, now);
  }
  striping.phase =
      striping.phase == MEASURING_OTHER_WAY ? MEASURING_PRESENT_WAY : striping.phase + 1;
}

static struct totals add_up(void) {
  struct totals totals = {0};
  FOR_EACH_CONNECTION(connection) {
    if (connection->state != CONNECTION_OPEN || !connection->has_fallen_behind)
      continue;
    totals.is_opening_flows |= connection->handshake && connection->outbound_count > 1;
    for (int i = 0; i < connection->outbound_count; i++) {
      struct socket_statistics statistics;
      socket_statistics(connection->outbound[i]->send_socket, &statistics);
      totals.acknowledged += statistics.bytes_acknowledged;
      totals.acknowledged_on_extra_flows += i ? statistics.bytes_acknowledged : 0;
      totals.peer_limited_us += statistics.peer_limited_us;
      totals.buffer_limited_us += statistics.buffer_limited_us;
      totals.fills_link |= statistics.queueing_us > statistics.round_trip_us / 8;
      totals.has_queue |= statistics.has_queue;
      if (statistics.awaits_answer && statistics.round_trip_us * MICROSECOND > totals.round_trip)
        totals.round_trip = statistics.round_trip_us * MICROSECOND;
    }
  }
  return totals;
}

static bool is_limited_by_network(const struct totals *before, const struct totals *after) {
  if (after->acknowledged <= before->acknowledged)
    return false;
  if (after->round_trip >= LONG_ROUND_TRIP)
    return striping.is_on ||
           (!after->fills_link && after->buffer_limited_us > before->buffer_limited_us);
  /* A peer that reads slowly says nothing about the network. With several flows, though, full
   * windows are normal, since the peer reads one flow at a time. */
  return after->has_queue && (striping.is_on || after->peer_limited_us <= before->peer_limited_us);
}

/* Data that was queued before a switch between one flow and several still drains from the old
 * flows, so its rate says nothing about the new choice. */
static bool is_switching(const struct totals *before, const struct totals *after) {
  bool uses_extra_flows = after->acknowledged_on_extra_flows > before->acknowledged_on_extra_flows;
  return striping.phase != MEASURING_PRESENT_WAY && uses_extra_flows != striping.is_on &&
         striping.switching_samples < MAX_SWITCHING_SAMPLES;
}

static void sample(struct watcher *timer) {
  struct totals totals = add_up();
  int64_t now = clock_now();
  bool is_busy = is_limited_by_network(&striping.last, &totals);
  if (is_busy && is_switching(&striping.last, &totals))
    striping.switching_samples++;
  else if (is_busy && striping.sampled_at && !totals.is_opening_flows)
    striping.rates[striping.samples++] =
        (double)(totals.acknowledged - striping.last.acknowledged) * SECOND /
        (double)(now - striping.sampled_at);
  striping.last = totals;
  striping.sampled_at = is_busy ? now : 0;
  striping.idle_samples = is_busy ? 0 : striping.idle_samples + 1;
  bool settles_soon = striping.phase == SETTLING && totals.round_trip < LONG_ROUND_TRIP;
  if (striping.samples >= (settles_soon ? SHORT_SETTLING_SAMPLES : SAMPLES))
    end_phase(now);
  if (now >= striping.next_trial && striping.idle_samples < MAX_IDLE_SAMPLES)
    watcher_schedule(timer, now + MIN_SAMPLE_TIME + totals.round_trip);
}

void striping_on_backlog(struct connection *connection) {
  /* Its bytes so far must not count towards the current sample. */
  if (!connection->has_fallen_behind)
    striping.sampled_at = 0;
  connection->has_fallen_behind = true;
  use_flows(connection);
  if (striping.timer.due == NEVER && clock_now() >= striping.next_trial) {
    striping.sampled_at = striping.idle_samples = 0;
    watcher_schedule(&striping.timer, clock_now() + MIN_SAMPLE_TIME);
  }
}

double striping_total_rate(void) {
  return striping.total_rate;
}

void striping_start(struct list *connections, const struct identity *self) {
  striping = (struct striping){.connections = connections, .self = self};
  watcher_init(&striping.timer, &process_loop, sample);
}

void striping_stop(void) {
  watcher_close(&striping.timer);
  striping.next_trial = NEVER;
}
