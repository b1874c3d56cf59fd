#include "run/stack.h"

#include "base/io.h"
#include "plugin/inside.h"
#include "plugin/load.h"

#include <stdio.h>

struct commission {
    const struct stack *stack;
    const struct result *result; /* if the run is already over */
};

/* Gives an array in the stack's order. One that does not load is NULL, and sets *failed. */
static struct plugin **load_stack(const struct stack *stack, bool stop_at_failure, bool *failed,
                                  struct error *error)
{
    const struct tier *tier = stack->tier;
    struct plugin **plugins = must(calloc(tier->stack_size, sizeof(void *)));

    for (size_t i = 0; i < tier->stack_size && !(*failed && stop_at_failure); i++) {
        if (equal(tier->stack[i]->name, stack->broken))
            continue;
        plugins[i] = plugin_load(stack->policy, tier->stack[i], error);
        if (!plugins[i] || plugin_check_stack(plugins[i], stack->policy, tier, error) < 0) {
            plugins[i] = NULL;
            *failed = true;
        }
    }
    return plugins;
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
static void tell_outcome(const struct stack *stack, struct plugin **plugins,
                         const struct result *result)
{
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
    for (size_t i = 0; i < stack->tier->stack_size; i++) {
        struct plugin *plugin = plugins[i];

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
    bool failed = false;
    int64_t began = now();
    struct plugin **plugins = load_stack(stack, !commission->result, &failed, &error);

    if (commission->result) {
        tell_outcome(stack, plugins, commission->result);
    } else if (failed) {
        inside_say(FRAME_DENIED, error.text);
    } else if (ask_each(stack, plugins, SBX_GUARD) && ask_each(stack, plugins, SBX_AUDIT)) {
        inside_done(0);
        if (!inside_listen(&frame) || !take_result(&frame, &result)) {
            error_set(&error, INTERRUPTED);
            result_fail(&result, &error);
            result.microseconds = now() - began;
        }
        tell_outcome(stack, plugins, &result);
    }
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

void stack_finish(struct stack *stack, struct result *result)
{
    cleanup_buffer struct buffer frames = {0};
    struct keeper *keeper = &stack->keeper;
    struct error error;
    int state = 0;

    if (stack->tier->stack_size == 0)
        return;
    if (stack->admitted) {
        send_result(&frames, result);
        write_all(keeper->control, frames.data, frames.size);
    } else {
        keeper_release(keeper);
        state = keeper_start(keeper, keep, &(struct commission){stack, result}, -1, &error);
    }
    if ((state < 0 || keeper_await(keeper, -1, &error) != KEEPER_DONE) && result_ran(result)) {
        error_prefix(&error, "the program ran, but its outcome could not be recorded");
        result_fail(result, &error);
    }
    keeper_release(keeper);
}
