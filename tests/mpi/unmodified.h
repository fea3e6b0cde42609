/* The cases of a plain MPI program, which runs with the bridge preloaded. */
#ifndef ECCL_TESTS_MPI_UNMODIFIED_H
#define ECCL_TESTS_MPI_UNMODIFIED_H

#include "case.h"

void test_data_movement(void);
void test_odd_buffers(void);
void test_large_counts(void);

void test_reductions(void);
void test_gathered_reductions(void);
void test_declined(void);

void test_communicators(void);
void test_clean_up(void);
void test_delete_callbacks(void);
void test_progress(void);
void test_threads(void);
void test_late_rank(void);

void test_errors(void);
void test_later_calls(void);

void test_random_errors(void);

void test_overlaps(void);

void test_no_match(void);
void test_release_tool(void);
void test_sum(void);
void test_spawn(void);
void test_session(void);

#endif
