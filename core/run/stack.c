#include "run/stack.h"

#include "base/io.h"
#include "plugin/inside.h"
#include "plugin/load.h"

#include <stdio.h>

struct commission {
    const struct stack *stack;
    const struct result *result; /* if the run is already over */
    size_t first;                /* the first entry that has yet to hear it */
};

static struct plugin *load_entry(const struct stack *stack, size_t index, struct error *error)
{
    struct plugin *plugin = plugin_load(stack->policy, stack->tier->stack[index], error);

    return plugin && plugin_check_stack(plugin, stack->policy, stack->tier, error) == 0 ? plugin
                                                                                        : NULL;
}

static bool ask_each(const struct stack *stack, struct plugin **plugins, enum sbx_kind kind)
{
    for (size_t i = 0; i < stack->tier->stack_size; i++) {
        struct plugin *plugin = plugins[i];

        if (plugin->declared.kind != kind)
            continue;
        inside_step(plugin->self.name);
        if (kind == SBX_GUARD ? plugin->declared.admit(&plugin->self, stack->run)
                              : plugin->declared.record(&plugin->self, stack->run, NULL)) {
            inside_say(FRAME_DENIED, plugin_failure(plugin));
            return false;
        }
    }
    return true;
}

/* Every audit plugin hears the outcome, even after one has failed. */
static void tell_outcome(const struct stack *stack, struct plugin **plugins, size_t first,
                         const struct result *result)
{
    struct error ignored; /* one that does not load has already denied the run */
    struct strings limits_hit = {0};
    const char *failure = NULL;

    limits_list(result->limits_hit, &limits_hit);

    const struct sbx_outcome outcome = {
        .size = sizeof outcome,
        .status = status_names[result->status],
        .message = *result->message ? result->message : NULL,
        .denied_by = *result->denied_by ? result->denied_by : NULL,
        .exit_code = result->exit_code,
        .signal = result->signal,
        .limits_hit = strings_view(&limits_hit),
        .microseconds = result->microseconds,
        .cpu_microseconds = result->cpu_microseconds,
        .peak_memory_bytes = result->peak_memory_bytes,
    };
    for (size_t i = first; i < stack->tier->stack_size; i++) {
        if (equal(stack->tier->stack[i]->name, stack->broken))
            continue;

        struct plugin *plugin = plugins[i] ?: load_entry(stack, i, &ignored);
        if (!plugin || plugin->declared.kind != SBX_AUDIT)
            continue;
        inside_step(plugin->self.name);
        if (plugin->declared.record(&plugin->self, stack->run, &outcome) != 0)
            failure = plugin_failure(plugin);
    }
    if (failure)
        inside_say(FRAME_FAILED, failure);
    else
        inside_done(0);
}

static void keep(const void *context)
{
    const struct commission *commission = context;
    const struct stack *stack = commission->stack;
    struct result result = NO_RESULT;
    struct frame frame;
    struct error error;
    int64_t began = now();
    struct plugin **plugins = must(calloc(stack->tier->stack_size, sizeof(void *)));

    if (commission->result) {
        tell_outcome(stack, plugins, commission->first, commission->result);
        return;
    }
    for (size_t i = 0; i < stack->tier->stack_size; i++) {
        if (!(plugins[i] = load_entry(stack, i, &error))) {
            inside_say(FRAME_DENIED, error.text);
            return;
        }
    }
    if (!ask_each(stack, plugins, SBX_GUARD) || !ask_each(stack, plugins, SBX_AUDIT))
        return;
    inside_done(0);
    if (!inside_listen(&frame) || !take_result(&frame, &result)) {
        error_set(&error, INTERRUPTED);
        result_fail(&result, &error);
        result.microseconds = now() - began;
    }
    tell_outcome(stack, plugins, 0, &result);
}

int stack_begin(struct stack *stack, struct error *error)
{
    if (stack->tier->stack_size == 0)
        return 0;
    return keeper_start(&stack->keeper, keep, &(struct commission){stack}, -1, error);
}

bool stack_admits(struct stack *stack, struct result *result)
{
    struct error error;

    if (stack->tier->stack_size == 0)
        return true;
    stack->admitted = keeper_await(&stack->keeper, -1, &error) == KEEPER_DONE;
    if (stack->admitted)
        return true;
    result_deny(result, stack->keeper.step, &error);
    if (stack->keeper.died)
        snprintf(stack->broken, sizeof stack->broken, "%s", stack->keeper.step);
    return false;
}

/* Gives the entry to go on from in a new keeper, if this one died before the end. */
static size_t await_recording(struct stack *stack, size_t first, bool *recorded,
                              struct error *error)
{
    const struct tier *tier = stack->tier;

    if (keeper_await(&stack->keeper, -1, error) != KEEPER_DONE)
        *recorded = false;
    while (stack->keeper.died && first < tier->stack_size)
        if (equal(tier->stack[first++]->name, stack->keeper.step))
            return first;
    return tier->stack_size;
}

void stack_finish(struct stack *stack, struct result *result)
{
    cleanup_buffer struct buffer frames = {0};
    struct keeper *keeper = &stack->keeper;
    struct error error;
    bool recorded = true;
    size_t next = 0;

    if (stack->admitted) {
        send_result(&frames, result);
        if (write_all(keeper->control, frames.data, frames.size) == 0)
            next = await_recording(stack, 0, &recorded, &error);
    }
    while (next < stack->tier->stack_size) {
        keeper_release(keeper);
        if (keeper_start(keeper, keep, &(struct commission){stack, result, next}, -1, &error) < 0) {
            recorded = false;
            break;
        }
        next = await_recording(stack, next, &recorded, &error);
    }
    keeper_release(keeper);
    if (!recorded && result_ran(result)) {
        error_prefix(&error, "the program ran, but its outcome could not be recorded");
        result_fail(result, &error);
    }
}
