/* The steps of ecclCommInitRank, for calls that come by their id, rank and size in another way. */
#ifndef ECCL_API_INIT_H
#define ECCL_API_INIT_H

#include "api/setup.h"

ecclResult_t init_check_place(int rank, int size, struct error *error);
/* The `run` of a setup whose `init` is filled in. */
ecclResult_t init_join(struct setup *setup, struct error *error);
/* Tells the other ranks why this one cannot join, or they would wait until their timeout. */
ecclResult_t init_withdraw(const struct setup *setup, const struct error *reason);

#endif
