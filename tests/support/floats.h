/* Buffers of floats that resemble real data. */
#ifndef ECCL_TESTS_FLOATS_H
#define ECCL_TESTS_FLOATS_H

#include <eccl.h>
#include <stdint.h>

float draw_normal(uint64_t *random);

/* These two take float32, or a type that accumulates in it. */
void floats_narrow(ecclDataType_t type, void *to, const float *from, size_t count);
void floats_widen(ecclDataType_t type, float *to, const void *from, size_t count);

#endif
