/* Intrusive, circular, doubly linked lists, for any module. The list's owner does the locking. A
 * link that is in no list points at itself. */
#ifndef ECCL_BASE_LIST_H
#define ECCL_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
  struct list *next, *previous;
};

#define LIST_INITIALIZER(list)                                                                     \
  { &(list), &(list) }
#define CONTAINER_OF(pointer, type, member)                                                        \
  ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The item that contains `link`, or NULL if the link is the list's head. */
static inline void *list_item(const struct list *head, struct list *link, size_t offset) {
  return link == head ? NULL : (char *)link - offset;
}

#define LIST_FIRST(head, type, member)                                                             \
  ((type *)list_item(head, (head)->next, offsetof(type, member)))
#define LIST_NEXT(head, item, member)                                                              \
  ((__typeof__(item))list_item(head, (item)->member.next, offsetof(__typeof__(*(item)), member)))

/* The loop's body may remove `item` from the list, but no other item. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared */
#define LIST_FOR_EACH(type, item, head, member)                                                    \
  for (type *item = LIST_FIRST(head, type, member), *item##_next = NULL;                           \
       item && (item##_next = LIST_NEXT(head, item, member), true); item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *list) {
  list->next = list->previous = list;
}

static inline bool list_empty(const struct list *list) {
  return list->next == list;
}

static inline void list_append(struct list *head, struct list *link) {
  link->next = head;
  link->previous = head->previous;
  head->previous->next = link;
  head->previous = link;
}

static inline void list_remove(struct list *link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
  list_init(link);
}

static inline void list_move(struct list *head, struct list *link) {
  list_remove(link);
  list_append(head, link);
}

/* Moves all items of `from`, which must have some, to the uninitialised head `to`. */
static inline void list_take_all(struct list *to, struct list *from) {
  list_append(from, to);
  list_remove(from);
}

/* Removes and returns the first item, or NULL if the list is empty. */
#define LIST_POP(head, type, member) ((type *)list_pop(head, offsetof(type, member)))

static inline void *list_pop(struct list *head, size_t offset) {
  struct list *first = head->next;
  if (first == head)
    return NULL;
  head->next = first->next;
  first->next->previous = head;
  list_init(first);
  return (char *)first - offset;
}

#endif
