#include "run/run.h"

#include "common/tree.h"
#include "run/stack.h"
#include "run/warm.h"

#include <stdio.h>

/* Files in the work folder count as memory. This much is left for the program to start in. */
#define MEMORY_TO_START (4 * MIB)

struct run {
    const struct policy *policy;
    const struct call *call;
    const struct tier *tier;
    const struct language *language; /* NULL for a command */
    struct sbx_limits limits;
};

/* Gives the rule that forbids the request, or NULL. */
static const char *forbidden_by(struct run *run, struct error *error)
{
    const struct job *job = run->call->job;

    if (limits_lower(&run->limits, &job->limits, error) < 0)
        return "limits";
    for (size_t i = 0; i < job->env.count; i++) {
        const char *entry = job->env.items[i];

        if (variables_find(&run->tier->env, entry) || variables_find(&run->tier->secrets, entry)) {
            error_set(error,
                      "the tier `%s` sets %.*s, and a caller cannot replace it; leave it out",
                      run->tier->name, (int)strcspn(entry, "="), entry);
            return "env";
        }
    }
    return NULL;
}

static int check_input_size(const struct run *run, struct error *error)
{
    const struct job *job = run->call->job;
    uint64_t bytes = job->input_bytes + job->code.size;
    const char *name = bytes > run->limits.disk_bytes                       ? "disk"
                       : bytes + MEMORY_TO_START > run->limits.memory_bytes ? "memory"
                                                                            : NULL;

    if (!name)
        return 0;
    return fail(error,
                "the code and input files (%.1fM) do not fit in the `%s` limit of %s; pass "
                "less, or use a tier with more",
                (double)bytes / MIB, name,
                limit_format(&run->limits, limit_find(name, error)).text);
}

static int check_job(struct run *run, struct error *error)
{
    const struct job *job = run->call->job;

    if (job_check(job, error) < 0)
        return -1;
    if (!job->exec) {
        run->language = policy_language(run->policy, job->language, error);
        if (!run->language)
            return -1;
        if (!job->name || !tree_path_is_valid(job->name) || strchr(job->name, '/'))
            return fail(error, "the program's file needs a plain name");
    }
    return check_input_size(run, error);
}

static void send_start(const struct run *run, struct buffer *out)
{
    const struct job *job = run->call->job;
    cleanup_strings struct strings command = {0};

    for (size_t i = 0; run->language && i < run->language->command.count; i++) {
        const char *word = run->language->command.items[i];

        if (equal(word, PROGRAM_PLACEHOLDER))
            strings_take(&command, format("%s%s", job->name[0] == '-' ? "./" : "", job->name));
        else
            strings_add(&command, word);
    }
    strings_extend(&command, strings_view(&job->args));

    size_t start = frame_begin(out, FRAME_START);
    put_limits(out, &run->limits);
    put_number(out, job->returns);
    put_number(out, run->language != NULL);
    put_texts(out, strings_view(&command));
    frame_end(out, start);
}

static int run_in(struct box *box, const struct run *run, struct result *result,
                  struct error *error)
{
    const struct call *call = run->call;
    const struct job *job = call->job;
    cleanup_exchange struct exchange exchange = {.cancel = call->cancel, .feed = call->feed};
    struct report report = {.limits = &run->limits, .returns = job->returns, .sink = call->sink};

    box_begin(box, &exchange);
    if (run->language) {
        send_file_header(&exchange.out,
                         &(struct file_header){FILE_PLAIN, job->code.size, job->name});
        frame_add(&exchange.out, FRAME_DATA, job->code.data, job->code.size);
    }
    send_start(run, &exchange.after_files);
    if (box_exchange(box, &exchange, &report, error) < 0)
        return -1;
    result_judge(result, &report.ending, &run->limits);
    return 0;
}

static int run_admitted(const struct run *run, struct stack *stack, struct box *cold,
                        struct box *waiting, struct result *result, struct error *error)
{
    const struct job *job = run->call->job;

    cold->policy = run->policy;
    cold->tier = run->tier;
    cold->limits = run->limits;
    cold->diagnosing = job->diagnosing;
    cold->unadmitted = run->tier->stack_size > 0;
    if (box_environment(run->tier, &job->env, &cold->environment, error) < 0)
        return -1;

    bool warm = waiting && warm_suits(run->tier, job) && warm_matches(waiting, cold);
    if ((!warm && box_open(cold, error) < 0) || stack_begin(stack, error) < 0)
        return -1;
    if (!stack_admits(stack, result))
        return 0;
    if (!warm && cold->unadmitted)
        box_admit(cold);
    result->warm = warm;
    return run_in(warm ? waiting : cold, run, result, error);
}

void sbx_run(const struct policy *policy, const struct sbx_caller *caller, const struct call *call,
             struct box *waiting, struct result *result)
{
    const struct job *job = call->job;
    struct run run = {.policy = policy, .call = call};
    cleanup_box struct box cold = NO_BOX;
    int64_t began = now();
    struct error error;
    struct id id;

    *result = (struct result)NO_RESULT;
    run.tier = policy_tier(policy, job->tier, &error);
    if (!run.tier || id_make(&id, &error) < 0) {
        result_fail(result, &error);
        return;
    }
    run.limits = run.tier->limits;
    snprintf(result->tier, sizeof result->tier, "%s", run.tier->name);
    snprintf(result->backend, sizeof result->backend, "%s", run.tier->backend->name);

    const struct sbx_run described = {
        .size = sizeof described,
        .id = id.text,
        .caller = caller,
        .tier = run.tier->name,
        .backend = run.tier->backend->name,
        .limits = &run.limits,
        .language = job->exec ? NULL : job->language ?: DEFAULT_LANGUAGE,
        .code = job->exec ? NULL : buffer_text(&job->code),
        .code_size = job->code.size,
        .args = strings_view(&job->args),
    };
    struct stack stack = {
        .policy = policy, .tier = run.tier, .run = &described, .keeper = NO_KEEPER};
    const char *rule = forbidden_by(&run, &error);

    if (rule)
        result_deny(result, rule, &error);
    else if (check_job(&run, &error) < 0 ||
             run_admitted(&run, &stack, &cold, waiting, result, &error) < 0)
        result_fail(result, &error);
    result->microseconds = now() - began;

    /* A box that failed may still be running the program, and the audit plugins may be slow. */
    if (!result_ran(result)) {
        box_close(&cold);
        if (waiting)
            box_close(waiting);
    }
    stack_finish(&stack, result);
}
