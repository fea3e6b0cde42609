/* The last step of an integer average. No vector unit divides integers, so it is a pass apart. */
#ifndef ECCL_REDUCE_DIVIDE_H
#define ECCL_REDUCE_DIVIDE_H

#include <eccl.h>

/* Divides in place, towards zero. Types that are not integers are left as they are. */
void reduce_divide_integers(ecclDataType_t type, void *values, size_t count, int divisor);

#endif
