/* A tier's guards and audit plugins, in a keeper of their own. */
#pragma once

#include "plugin/keeper.h"
#include "run/result.h"

struct stack {
    const struct policy *policy;
    const struct tier *tier;
    const struct sbx_run *run;
    const char *summary; /* if set, audit plugins get this and not the result's message */

    struct keeper keeper;
    bool admitted;
    char broken[NAME_LENGTH_MAX + 1]; /* an instance that crashed or hung, and is not asked again */
};

/* Asks the guards, then tells the audit plugins that the run will start. Does not wait. */
int stack_begin(struct stack *stack, struct error *error);

/* Waits for that, or for `cancel`. False, having filled in the result, if the run may not start. */
bool stack_admits(struct stack *stack, int cancel, struct result *result);

/* Tells the audit plugins the outcome, whether or not the stack was begun. */
void stack_finish(struct stack *stack, struct result *result);
