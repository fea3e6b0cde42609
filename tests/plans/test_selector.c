/* What the selector chooses, judged by what the chosen plans do. */
#include "plans/scenario.h"
#include "support/check.h"
#include "transport/registry.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define LARGE (64 * MIB)

#define FOR_EACH_CLUSTER(cluster)                                                                  \
  for (const struct scenario *(cluster) = clusters;                                                \
       (cluster) < clusters + (SANITIZED ? 5 : LENGTH(clusters)); (cluster)++)

static const struct scenario clusters[] = {
    {.size = 2, .placement = ONE_RANK_A_HOST},
    {.size = 3, .placement = ONE_RANK_A_HOST},
    {.size = 8, .placement = FULL_HOSTS, .ranks_per_host = 2},
    {.size = 8, .placement = FULL_HOSTS, .ranks_per_host = 2, .is_oversubscribed = true},
    {.size = 12, .placement = UNEVEN},
    {.size = 15, .placement = INTERLEAVED, .ranks_per_host = 5},
    {.size = 16, .placement = FULL_HOSTS, .ranks_per_host = 8},
    {.size = 20, .placement = ONE_RANK_A_HOST},
    {.size = 48, .placement = INTERLEAVED, .ranks_per_host = 8},
};

/* `bytes` are those of the larger buffer. */
static struct scenario with_call(struct scenario scenario, enum collective collective,
                                 size_t bytes) {
  bool is_divided = collective > COLLECTIVE_BROADCAST;
  scenario.collective = collective;
  scenario.type = ecclFloat32;
  scenario.count = divide_up(bytes / sizeof(float), is_divided ? (size_t)scenario.size : 1);
  return scenario;
}

static struct outcome run(struct scenario scenario) {
  struct outcome outcome = scenario_run(&scenario);
  assert_string_equal(outcome.fault, "");
  return outcome;
}

static void expect_at_most(size_t value, double bound, const char *what,
                           const struct scenario *scenario, const struct outcome *outcome) {
  if ((double)value > bound)
    fail_msg("%s:%s on %d ranks of %d hosts has %zu %s, above %.0f",
             collective_traits[scenario->collective].name, outcome->algorithm->name, scenario->size,
             outcome->hosts, value, what, bound);
}

static void ranks_choose_alike(void **state) {
  (void)state;
  FOR_EACH_CLUSTER(cluster) {
    struct selector selector;
    scenario_selector(cluster, &selector);
    size_t *arrays = allocate(4 * (size_t)cluster->size * sizeof *arrays);
    for (size_t bytes = 0; bytes < 16 * LARGE; bytes = 3 * bytes + 4) {
      for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
        struct scenario scenario = with_call(*cluster, collective, bytes);
        struct call call = scenario_call(&scenario, 0, arrays);
        struct choice first = selector_choose(&selector, &call);
        scenario.in_place = true;
        for (int rank = 1; rank < scenario.size; rank++) {
          struct choice choice = scenario_choice(&scenario, rank);
          assert_ptr_equal(choice.algorithm, first.algorithm);
          assert_int_equal(choice.chunk, first.chunk);
        }
      }
    }
    topology_free(&selector.topology);
    free(arrays);
  }
}

static void small_and_large_calls_differ(void **state) {
  (void)state;
  for (enum placement placement = 0; placement < PLACEMENTS; placement++) {
    struct scenario cluster = {.size = 64, placement, .ranks_per_host = 4};
    for (enum collective collective = 0; collective < COLLECTIVE_ALL_TO_ALL_V; collective++) {
      struct scenario small = with_call(cluster, collective, 8);
      struct scenario large = with_call(cluster, collective, LARGE);
      assert_ptr_not_equal(scenario_choice(&small, 0).algorithm,
                           scenario_choice(&large, 0).algorithm);
    }
  }
}

static void small_calls_take_log_n_hops(void **state) {
  (void)state;
  FOR_EACH_CLUSTER(cluster) {
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
      struct scenario scenario = with_call(*cluster, collective, 8);
      struct outcome outcome = run(scenario);
      if (!collective_traits[collective].has_pairwise_counts)
        expect_at_most(outcome.hops, log2_up(scenario.size) + 3, "hops", &scenario, &outcome);
    }
  }
}

/* The least that the busiest host can send or receive, as a share of the larger buffer. */
static double least_traffic(const struct scenario *scenario, int hosts) {
  int *sizes = allocate((size_t)hosts * sizeof *sizes);
  for (int rank = 0; rank < scenario->size; rank++)
    sizes[scenario_host(scenario, rank)]++;
  double most = 0;
  for (int host = 0; host < hosts; host++) {
    double share = 1 - (double)sizes[host] / scenario->size;
    if (scenario->collective == COLLECTIVE_ALL_TO_ALL)
      share *= sizes[host];
    most = share > most ? share : most;
  }
  free(sizes);
  if (scenario->collective == COLLECTIVE_ALL_REDUCE)
    return 2.0 * (hosts - 1) / hosts;
  return scenario->collective <= COLLECTIVE_BROADCAST ? 1 : most;
}

static void large_calls_send_the_least_over_the_network(void **state) {
  (void)state;
  FOR_EACH_CLUSTER(cluster) {
    for (enum collective collective = 0; collective < COLLECTIVE_ALL_GATHER_V; collective++) {
      struct scenario scenario = with_call(*cluster, collective, LARGE);
      struct outcome outcome = run(scenario);
      expect_at_most(outcome.network_bytes, 1.001 * LARGE * least_traffic(&scenario, outcome.hosts),
                     "bytes over a link", &scenario, &outcome);
    }
  }
}

static void work_does_not_grow_with_a_hosts_ranks(void **state) {
  (void)state;
  for (int size = 2; size <= (SANITIZED ? 8 : 128); size *= 4) {
    for (enum collective collective = 0; collective < COLLECTIVE_ALL_GATHER_V; collective++) {
      struct scenario scenario = with_call((struct scenario){.size = size}, collective, LARGE);
      struct outcome outcome = run(scenario);
      expect_at_most(outcome.bytes_moved, 3.25 * LARGE, "bytes moved", &scenario, &outcome);
    }
  }
}

static void all_reduce_has_log_n_peers(void **state) {
  (void)state;
  for (int size = 32; size <= (SANITIZED ? 32 : 200); size += size + 7) {
    for (int variant = 0; variant < 2 * UNEVEN; variant++) {
      struct scenario cluster = {.size = size, variant / 2, 4, .deterministic = variant % 2};
      int local = cluster.placement == ONE_HOST ? FLAT_MAX_RANKS : cluster.ranks_per_host;
      /* Within a host, rank order is kept far faster with all peers than along a chain. */
      if (cluster.placement == ONE_HOST && cluster.deterministic)
        continue;
      for (size_t bytes = 8; bytes < LARGE; bytes *= 64) {
        struct scenario scenario = with_call(cluster, COLLECTIVE_ALL_REDUCE, bytes);
        struct outcome outcome = run(scenario);
        expect_at_most(outcome.peers, local + log2_up(size), "peers", &scenario, &outcome);
      }
    }
  }
}

static void one_more_rank_on_a_host_costs_little(void **state) {
  (void)state;
  for (int variant = 0; variant < 4; variant++) {
    float before = 0;
    for (int size = 8; size <= 64; size++) {
      struct scenario cluster = {.size = size, .deterministic = variant % 2};
      struct scenario scenario =
          with_call(cluster, COLLECTIVE_ALL_REDUCE, variant / 2 ? LARGE : MIB);
      float time = scenario_choice(&scenario, 0).microseconds;
      if (before && time > (size == FLAT_MAX_RANKS + 1 ? 1.02F : 1.1F) * before)
        fail_msg("%d ranks take %g us, and one less %g us", size, time, before);
      before = time;
    }
  }
}

static void caches_change_chunks_but_no_order_of_a_sum(void **state) {
  (void)state;
  int changed = 0;
  for (int size = 2; size <= 64; size += size / 2) {
    for (size_t bytes = 8; bytes <= LARGE; bytes *= 4) {
      struct scenario scenario =
          with_call((struct scenario){.size = size}, COLLECTIVE_ALL_REDUCE, bytes);
      struct choice usual = scenario_choice(&scenario, 0);
      scenario.cached_chunk_bytes = 16 * KIB;
      struct choice small = scenario_choice(&scenario, 0);
      assert_ptr_equal(small.algorithm, usual.algorithm);
      assert_true(small.chunk == usual.chunk || !usual.algorithm->reorders);
      changed += small.chunk < usual.chunk;
    }
  }
  assert_true(changed > 0);
}

/* ---- Large machines, with the ranks dealt in blocks and round the sockets, on 1 and 4 hosts ----
 */

static const struct {
  struct machine machine;
  int cores;
} large_machines[] = {
    {{{2, 12}, 8, false}, 192}, {{{2, 2}, 28, false}, 112}, {{{1}, 64, false}, 64}};

enum { LARGE_CLUSTERS = 4 * LENGTH(large_machines) };

static struct scenario large_cluster(size_t index) {
  int cores = large_machines[index / 4].cores;
  struct scenario cluster = {
      .size = cores * (index & 2 ? 4 : 1), FULL_HOSTS, cores, large_machines[index / 4].machine};
  cluster.machine.deals_round_sockets = index & 1;
  return cluster;
}

static void a_long_all_reduce_crosses_between_sockets_once(void **state) {
  (void)state;
  for (size_t index = 0; index < (SANITIZED ? 1 : LARGE_CLUSTERS); index++) {
    for (size_t bytes = 4 * MIB; bytes <= LARGE; bytes *= 16) {
      struct scenario scenario = with_call(large_cluster(index), COLLECTIVE_ALL_REDUCE, bytes);
      struct outcome outcome = run(scenario);
      assert_int_equal(outcome.socket_bytes > 0, scenario.machine.parts[0] > 1);
      expect_at_most(outcome.socket_bytes, 1.1 * (double)bytes, "bytes between sockets", &scenario,
                     &outcome);
    }
  }
}

static void short_calls_read_few_peers_at_each_level(void **state) {
  (void)state;
  static const enum collective collectives[] = {COLLECTIVE_ALL_REDUCE, COLLECTIVE_BROADCAST,
                                                COLLECTIVE_REDUCE, COLLECTIVE_ALL_GATHER,
                                                COLLECTIVE_BARRIER};
  for (size_t index = 0; index < (SANITIZED ? 1 : LARGE_CLUSTERS); index++) {
    for (size_t i = 0; i < LENGTH(collectives); i++) {
      struct scenario scenario = with_call(large_cluster(index), collectives[i], 64);
      scenario.root = scenario.size / 3 + 1;
      struct outcome outcome = run(scenario);
      expect_at_most(outcome.sources_at_one_level, FLAT_MAX_RANKS, "sources at one level",
                     &scenario, &outcome);
      expect_at_most(outcome.peers, 2 * FLAT_MAX_RANKS, "peers", &scenario, &outcome);
    }
  }
}

static void deterministic_mode_outranks_a_forced_algorithm(void **state) {
  (void)state;
  FOR_EACH_CLUSTER(cluster) {
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
      for (const struct algorithm *const *entry = algorithm_table[collective]; *entry; entry++) {
        struct scenario scenario = with_call(*cluster, collective, 64 * KIB);
        scenario.algorithm = *entry;
        assert_ptr_equal(scenario_choice(&scenario, 0).algorithm, *entry);
        scenario.deterministic = true;
        if ((*entry)->reorders)
          assert_false(run(scenario).algorithm->reorders);
      }
    }
  }
}

static void every_call_has_an_algorithm_on_any_number_of_ranks(void **state) {
  (void)state;
  for (int size = MAX_RANKS; size > 0; size /= 8) {
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
      struct scenario cluster = {.size = size, FULL_HOSTS, 128, .deterministic = true};
      struct scenario scenario = with_call(cluster, collective, LARGE);
      scenario.type = ecclComplex128;
      struct choice choice = scenario_choice(&scenario, 0);
      if (!choice.algorithm || !choice.chunk)
        fail_msg("%s on %d ranks", collective_traits[collective].name, size);
      scenario.width = collective_traits[collective].reduces ? ITEM_MAX_BYTES / 16 : 0;
      scenario.machine = (struct machine){{2, 4, 2}, .cores = 8};
      for (int fabric = 0; scenario.width && fabric < 2; fabric++) {
        scenario.uses_fabric = fabric;
        assert_true(scenario_choice(&scenario, 0).chunk > 0);
      }
    }
  }
}

static void all_to_all_on_a_large_fabric_has_long_chunks(void **state) {
  (void)state;
  enum { RANKS = 1024 };
  static const int ranks_per_host[] = {1, 8, 64};
  for (size_t i = 0; i < LENGTH(ranks_per_host); i++) {
    for (int is_uneven = 0; is_uneven < 2; is_uneven++) {
      struct scenario scenario = {is_uneven ? COLLECTIVE_ALL_TO_ALL_V : COLLECTIVE_ALL_TO_ALL,
                                  RANKS,
                                  FULL_HOSTS,
                                  ranks_per_host[i],
                                  .count = 64 * KIB,
                                  .type = ecclFloat32,
                                  .uses_fabric = true};
      assert_true(scenario_choice(&scenario, 0).chunk * sizeof(float) >= 31 * KIB);
    }
  }
}

/* A made-up transport, because the real network transports have the same frames. */
static void link_models_follow_the_transports(void **state) {
  (void)state;
  struct transport fast = ofi_transport;
  fast.link.hop = 1;
  fast.link.frame_bytes = 16 * KIB;
  struct transport_choice allowed = {3, {&shm_transport, &fast, &tcp_transport}};
  struct peer_info infos[] = {{.fabric = 1}, {.fabric = 1}, {.fabric = 0}};
  assert_true(transport_link_models(&allowed, infos, 2).network.hop == fast.link.hop);

  /* The last rank needs TCP, which sets the costs. The other pair still limits the frames. */
  struct link_models links = transport_link_models(&allowed, infos, 3);
  assert_true(links.network.hop == tcp_transport.link.hop);
  for (uint64_t last_host = 0; last_host < 2; last_host++) {
    struct selector selector = {0};
    assert_true(topology_init(&selector.topology, 2,
                              (struct place[]){{.host = 0}, {.host = last_host}}, 1, links));
    struct scenario scenario = with_call((struct scenario){.size = 2}, COLLECTIVE_BROADCAST, LARGE);
    struct call call = scenario_call(&scenario, 0, (size_t[8]){0});
    assert_int_equal(selector_choose(&selector, &call).chunk * sizeof(float), 16 * KIB);
    topology_free(&selector.topology);
  }
}

static const char *forced_name(const struct preferences *preferences, enum collective collective) {
  int forced = preferences->forced[collective];
  return forced ? algorithm_table[collective][forced - 1]->name : "";
}

static void eccl_algo_names_algorithms(void **state) {
  (void)state;
  struct preferences preferences = {0};
  struct error error;
  assert_int_equal(preferences_parse(" Ring, all_gather : BRUCK,tree", &preferences, &error), 0);
  assert_string_equal(forced_name(&preferences, COLLECTIVE_ALL_REDUCE), "ring");
  assert_string_equal(forced_name(&preferences, COLLECTIVE_ALL_GATHER), "bruck");
  assert_string_equal(forced_name(&preferences, COLLECTIVE_ALL_GATHER_V), "ring");
  assert_string_equal(forced_name(&preferences, COLLECTIVE_BROADCAST), "tree");
  assert_string_equal(forced_name(&preferences, COLLECTIVE_ALL_TO_ALL), "");

  static const char *const wrong[][2] = {
      {"rign", "ring"}, {"barrier:ring", "dissemination"}, {"all_reduse:ring", "all_reduce"}};
  for (size_t i = 0; i < LENGTH(wrong); i++) {
    assert_int_equal(preferences_parse(wrong[i][0], &preferences, &error), ecclInvalidArgument);
    assert_non_null(strstr(error.text, wrong[i][1]));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(ranks_choose_alike),
      cmocka_unit_test(small_and_large_calls_differ),
      cmocka_unit_test(small_calls_take_log_n_hops),
      cmocka_unit_test(large_calls_send_the_least_over_the_network),
      cmocka_unit_test(work_does_not_grow_with_a_hosts_ranks),
      cmocka_unit_test(all_reduce_has_log_n_peers),
      cmocka_unit_test(one_more_rank_on_a_host_costs_little),
      cmocka_unit_test(caches_change_chunks_but_no_order_of_a_sum),
      cmocka_unit_test(a_long_all_reduce_crosses_between_sockets_once),
      cmocka_unit_test(short_calls_read_few_peers_at_each_level),
      cmocka_unit_test(deterministic_mode_outranks_a_forced_algorithm),
      cmocka_unit_test(every_call_has_an_algorithm_on_any_number_of_ranks),
      cmocka_unit_test(all_to_all_on_a_large_fabric_has_long_chunks),
      cmocka_unit_test(link_models_follow_the_transports),
      cmocka_unit_test(eccl_algo_names_algorithms)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
