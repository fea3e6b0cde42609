/* A function call that waits in a list until some thread runs it. The caller embeds the item in a
 * struct that holds the call's arguments. The module that owns the list guards the item. */
#ifndef ECCL_BASE_WORK_ITEM_H
#define ECCL_BASE_WORK_ITEM_H

#include "base/list.h"

struct work_item {
  struct list link;
  /* Called with the library lock, which it may release meanwhile. It may free the item. */
  void (*run)(struct work_item *work);
};

/* Runs items in order until the list is empty, including items that are added meanwhile. */
static inline void work_items_run(struct list *items) {
  for (struct work_item *work; (work = LIST_POP(items, struct work_item, link));)
    work->run(work);
}

#endif
