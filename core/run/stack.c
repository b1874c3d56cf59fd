#include "run/stack.h"

#include "common/io.h"
#include "plugin/load.h"
#include "plugin/step.h"

#include <stdio.h>

struct keeper_args {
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
        step_begin(plugin->self.name);
        if (kind == SBX_GUARD ? plugin->declared.admit(&plugin->self, stack->run)
                              : plugin->declared.record(&plugin->self, stack->run, NULL)) {
            step_send_text(FRAME_DENIED, plugin_failure(plugin));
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
        step_begin(plugin->self.name);
        if (plugin->declared.record(&plugin->self, stack->run, &outcome) != 0)
            failure = plugin_failure(plugin);
    }
    if (failure)
        step_send_text(FRAME_FAILED, failure);
    else
        step_done(0);
}

static void run_stack(const void *context)
{
    const struct keeper_args *args = context;
    const struct stack *stack = args->stack;
    struct result result = NO_RESULT;
    struct frame frame;
    struct error error;
    int64_t began = now();
    struct plugin **plugins = must(calloc(stack->tier->stack_size, sizeof(void *)));

    if (args->result) {
        tell_outcome(stack, plugins, args->first, args->result);
        return;
    }
    for (size_t i = 0; i < stack->tier->stack_size; i++) {
        if (!(plugins[i] = load_entry(stack, i, &error))) {
            step_send_text(FRAME_DENIED, error.text);
            return;
        }
    }
    if (!ask_each(stack, plugins, SBX_GUARD) || !ask_each(stack, plugins, SBX_AUDIT))
        return;
    step_done(0);
    if (!step_receive(&frame) || !take_result(&frame, &result)) {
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
    return keeper_start(&stack->keeper, run_stack, &(struct keeper_args){stack}, -1, error);
}

bool stack_admits(struct stack *stack, int cancel, struct result *result)
{
    struct error error;

    if (stack->tier->stack_size == 0)
        return true;

    enum keeper_state state = keeper_await(&stack->keeper, cancel, &error);
    stack->admitted = state == KEEPER_DONE;
    if (state == KEEPER_CANCELLED) {
        keeper_kill(&stack->keeper);
        result_fail(result, &error);
    } else if (!stack->admitted) {
        result_deny(result, stack->keeper.step, &error);
        if (stack->keeper.died)
            COPY_TEXT(stack->broken, stack->keeper.step);
    }
    return stack->admitted;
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
    struct result told = *result;
    struct error error;
    bool recorded = true;
    size_t next = 0;

    if (stack->summary)
        COPY_TEXT(told.message, stack->summary);
    if (stack->admitted) {
        send_result(&frames, &told);
        if (write_all(keeper->control, frames.data, frames.size) == 0)
            next = await_recording(stack, 0, &recorded, &error);
    }
    while (next < stack->tier->stack_size) {
        keeper_release(keeper);
        if (keeper_start(keeper, run_stack, &(struct keeper_args){stack, &told, next}, -1, &error) <
            0) {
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
