/*
 * For the programs that compile seccomp filters while sbx is built. They run on the build
 * machine, take the target's architecture as their argument, and print C. Any fault ends them.
 */
#pragma once

#include <linux/filter.h>
#include <seccomp.h>
#include <stddef.h>

/* Starts a filter for `architecture` that allows every call with no rule. */
void filter_begin(const char *architecture);

/* Adds a rule for each of the space-separated `names`. It applies if all the tests pass. */
void filter_rule(uint32_t action, const char *names, size_t count,
                 const struct scmp_arg_cmp *tests);

#define RULE(action, names) filter_rule(action, names, 0, NULL)
#define RULE_IF(action, names, ...)                                                                \
    filter_rule(action, names,                                                                     \
                sizeof((struct scmp_arg_cmp[]){__VA_ARGS__}) / sizeof(struct scmp_arg_cmp),        \
                (struct scmp_arg_cmp[]){__VA_ARGS__})

/* The kernel ignores the upper half of an int, so a test must too. */
#define INT_IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, 0xffffffff, value)
#define HAS_BITS(argument, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, bits)

/* Prints the filter as a struct sock_fprog. With `known`, every call not in it gives ENOSYS. */
void filter_print(const char *known);
