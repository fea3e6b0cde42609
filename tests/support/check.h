/* Assertions for any thread of a rank. A failed assertion ends the rank and fails the case. */
#ifndef ECCL_TESTS_CHECK_H
#define ECCL_TESTS_CHECK_H

#include <eccl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQUAL(actual, expected)                                                              \
  check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)
#define RETURNS(expected, call) check_result(__FILE__, __LINE__, #call, call, expected)
#define SUCCEEDS(call) check_result(__FILE__, __LINE__, #call, call, ecclSuccess)

/* Waits up to 30 s for a condition that becomes true in the background. */
#define EVENTUALLY(condition)                                                                      \
  for (int tries = 0; !(condition); tries++, sleep_ms(1))                                          \
  tries < 30000 ? (void)0 : FAIL("%s never became true", #condition)

/* Says what this thread is doing, for the report of a failure. */
__attribute__((format(printf, 1, 2))) void describe(const char *format, ...);

/* Returns zeroed memory. Fails the case if there is none. */
__attribute__((returns_nonnull)) void *allocate(size_t bytes);
bool all_bytes_are(const void *memory, size_t bytes, int value);

double seconds_now(void);
void sleep_ms(int milliseconds);

__attribute__((format(printf, 3, 4))) _Noreturn void fail_at(const char *file, int line,
                                                             const char *format, ...);
void check_equal(const char *file, int line, const char *what, long long actual,
                 long long expected);
void check_contains(const char *file, int line, const char *text, const char *part);
void check_result(const char *file, int line, const char *what, ecclResult_t actual,
                  ecclResult_t expected);

#endif
