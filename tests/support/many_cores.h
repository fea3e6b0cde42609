/* Makes the library believe that it has many cores, so that a small machine takes the paths of a
 * large one. A program that uses this replaces the libc functions through which the library asks.
 */
#ifndef ECCL_TESTS_MANY_CORES_H
#define ECCL_TESTS_MANY_CORES_H

/* From now on, every thread may run on `count` cores from `first`, and has no CPU quota. */
void make_up_cores(int first, int count);

#endif
