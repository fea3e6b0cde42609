/* Usage: unmodified CASE... */
#include "unmodified.h"

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      {"data_movement", test_data_movement},
      {"odd_buffers", test_odd_buffers},
      {"large_counts", test_large_counts},
      {"reductions", test_reductions},
      {"gathered_reductions", test_gathered_reductions},
      {"declined", test_declined},
      {"communicators", test_communicators},
      {"clean_up", test_clean_up},
      {"delete_callbacks", test_delete_callbacks},
      {"progress", test_progress},
      {"threads", test_threads},
      {"late_rank", test_late_rank},
      {"errors", test_errors},
      {"later_calls", test_later_calls},
      {"random_errors", test_random_errors},
      {"overlaps", test_overlaps},
      {"no_match", test_no_match},
      {"release_tool", test_release_tool},
      {"sum", test_sum},
      {"spawn", test_spawn},
      {"session", test_session},
  };
  (void)argc;
  return cases_run(cases, LENGTH(cases), MPI_THREAD_MULTIPLE, argv);
}
