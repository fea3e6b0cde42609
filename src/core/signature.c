#include "core/signature.h"

#include "base/parsing.h"
#include "reduce/reduce.h"

#include <inttypes.h>
#include <stdio.h>

const struct collective_traits collective_traits[COLLECTIVES] = {
    [COLLECTIVE_ALL_REDUCE] = {"all_reduce", .reduces = true, .is_undivided = true},
    [COLLECTIVE_REDUCE] = {"reduce", .reduces = true, .has_root = true, .is_undivided = true},
    [COLLECTIVE_BROADCAST] = {"broadcast", .has_root = true, .is_undivided = true},
    [COLLECTIVE_ALL_GATHER] = {.name = "all_gather"},
    [COLLECTIVE_REDUCE_SCATTER] = {"reduce_scatter", .reduces = true},
    [COLLECTIVE_ALL_TO_ALL] = {.name = "all_to_all"},
    [COLLECTIVE_GATHER] = {"gather", .has_root = true},
    [COLLECTIVE_SCATTER] = {"scatter", .has_root = true},
    [COLLECTIVE_ALL_GATHER_V] = {.name = "all_gather_v"},
    [COLLECTIVE_REDUCE_SCATTER_V] = {"reduce_scatter_v", .reduces = true},
    [COLLECTIVE_ALL_TO_ALL_V] = {"all_to_all_v", .has_pairwise_counts = true},
    [COLLECTIVE_GATHER_V] = {"gather_v", .has_root = true, .has_pairwise_counts = true},
    [COLLECTIVE_SCATTER_V] = {"scatter_v", .has_root = true, .has_pairwise_counts = true},
    [COLLECTIVE_BARRIER] = {.name = "barrier"},
    [COLLECTIVE_SCAN] = {"scan", .reduces = true, .is_undivided = true},
    [COLLECTIVE_EXSCAN] = {"exscan", .reduces = true, .is_undivided = true},
};

enum collective collective_named(const char *name) {
  enum collective collective = 0;
  while (collective < COLLECTIVES && !names_are_equal(name, collective_traits[collective].name))
    collective++;
  return collective;
}

const char *signature_name(const struct signature *signature) {
  if (signature->collective >= COLLECTIVE_ANNOUNCED)
    return "announce";
  if (signature->collective < COLLECTIVES)
    return collective_traits[signature->collective].name;
  return signature->collective == COLLECTIVE_SPLIT ? "split" : "grow";
}

const char *signature_op_name(const struct signature *signature) {
  if (signature->width)
    return signature->op == SIGNATURE_COMMUTING_FUNCTION ? "commuting function"
                                                         : "ordered function";
  return signature->op == SIGNATURE_PREMUL_SUM ? "premul_sum"
                                               : reduce_op_name((ecclRedOp_t)signature->op);
}

const char *signature_text(const struct signature *signature, char text[SIGNATURE_TEXT_SIZE]) {
  if (signature->collective == COLLECTIVE_SPLIT || signature->collective == COLLECTIVE_GROW) {
    snprintf(text, SIGNATURE_TEXT_SIZE, "%s()", signature_name(signature));
    return text;
  }
  enum collective collective = signature->collective % COLLECTIVE_ANNOUNCED;
  if (collective >= COLLECTIVES)
    return "a collective that was rejected";
  const struct collective_traits *traits = &collective_traits[collective];

  char op[40] = "";
  if (signature->width)
    snprintf(op, sizeof op, ", %s of width %d", signature_op_name(signature),
             (int)signature->width);
  else if (traits->reduces)
    snprintf(op, sizeof op, ", %s", signature_op_name(signature));
  char detail[32] = "";
  if (traits->has_root)
    snprintf(detail, sizeof detail, ", root=%d", signature->root);
  else if (signature->digest)
    snprintf(detail, sizeof detail, ", digest of counts %08x", signature->digest);
  char arguments[112] = "";
  if (collective != COLLECTIVE_BARRIER)
    snprintf(arguments, sizeof arguments, "count=%" PRIu64 ", %s%s%s", (uint64_t)signature->count,
             type_name((ecclDataType_t)signature->type), op, detail);
  char group[32] = "";
  if (signature->group_size)
    snprintf(group, sizeof group, " in a group of %u", signature->group_size);
  snprintf(text, SIGNATURE_TEXT_SIZE, "%s%s(%s)%s",
           collective == signature->collective ? "" : "announced ", traits->name, arguments, group);
  return text;
}
