#include "run/run.h"

#include "base/tree.h"
#include "run/stack.h"
#include "run/warm.h"

#include <stdio.h>

/* Files in the work folder count as memory. This much is left for the program to start in. */
#define MEMORY_TO_START (4 * MIB)

struct job {
    const struct policy *policy;
    const struct call *call;
    const struct tier *tier;
    const struct language *language; /* NULL for a command */
    struct sbx_limits limits;
};

/* Gives the rule that forbids the request, or NULL. */
static const char *forbidden_by(struct job *job, struct error *error)
{
    const struct request *request = job->call->request;

    if (limits_lower(&job->limits, &request->limits, error) < 0)
        return "limits";
    for (size_t i = 0; i < request->env.count; i++) {
        const char *entry = request->env.items[i];

        if (variables_find(&job->tier->env, entry) || variables_find(&job->tier->secrets, entry)) {
            error_set(error,
                      "the tier `%s` sets %.*s, and a caller cannot replace it; leave it out",
                      job->tier->name, (int)strcspn(entry, "="), entry);
            return "env";
        }
    }
    return NULL;
}

static int check_input_size(const struct job *job, struct error *error)
{
    const struct request *request = job->call->request;
    uint64_t bytes = request->input_bytes + request->code.size;
    const char *name = bytes > job->limits.disk_bytes                       ? "disk"
                       : bytes + MEMORY_TO_START > job->limits.memory_bytes ? "memory"
                                                                            : NULL;

    if (!name)
        return 0;
    return fail(error,
                "the code and input files (%.1fM) do not fit in the `%s` limit of %s; pass "
                "less, or use a tier with more",
                (double)bytes / MIB, name,
                limit_format(&job->limits, limit_find(name, error)).text);
}

static int check_request(struct job *job, struct error *error)
{
    const struct request *request = job->call->request;

    if (request_check(request, error) < 0)
        return -1;
    if (!request->exec) {
        job->language = policy_language(job->policy, request->language, error);
        if (!job->language)
            return -1;
        if (!request->name || !tree_path_is_valid(request->name) || strchr(request->name, '/'))
            return fail(error, "the program's file needs a plain name");
    }
    return check_input_size(job, error);
}

static void send_start(const struct job *job, struct buffer *out)
{
    const struct request *request = job->call->request;
    cleanup_strings struct strings command = {0};

    for (size_t i = 0; job->language && i < job->language->command.count; i++) {
        const char *word = job->language->command.items[i];

        if (equal(word, PROGRAM_PLACEHOLDER))
            strings_take(&command,
                         format("%s%s", request->name[0] == '-' ? "./" : "", request->name));
        else
            strings_add(&command, word);
    }
    strings_extend(&command, strings_view(&request->args));

    size_t start = frame_begin(out, FRAME_START);
    put_limits(out, &job->limits);
    put_number(out, request->returns);
    put_number(out, job->language != NULL);
    put_texts(out, strings_view(&command));
    frame_end(out, start);
}

static int run_in(struct box *box, const struct job *job, struct result *result,
                  struct error *error)
{
    const struct call *call = job->call;
    const struct request *request = call->request;
    cleanup_exchange struct exchange exchange = {.cancel = call->cancel, .feed = call->feed};
    struct report report = {
        .limits = &job->limits, .returns = request->returns, .sink = call->sink};

    box_begin(box, &exchange);
    if (job->language) {
        send_file_header(&exchange.out,
                         &(struct file_header){FILE_PLAIN, request->code.size, request->name});
        frame_add(&exchange.out, FRAME_DATA, request->code.data, request->code.size);
    }
    send_start(job, &exchange.after_files);
    if (box_exchange(box, &exchange, &report, error) < 0)
        return -1;
    result_judge(result, &report.ending, &job->limits);
    return 0;
}

static int run_admitted(const struct job *job, struct stack *stack, struct box *cold,
                        struct box *waiting, struct result *result, struct error *error)
{
    const struct request *request = job->call->request;

    cold->policy = job->policy;
    cold->tier = job->tier;
    cold->limits = job->limits;
    cold->diagnosing = request->diagnosing;
    cold->unadmitted = job->tier->stack_size > 0;
    if (box_environment(job->tier, &request->env, &cold->environment, error) < 0)
        return -1;

    bool warm = waiting && warm_suits(job->tier, request) && warm_matches(waiting, cold);
    if ((!warm && box_open(cold, error) < 0) || stack_begin(stack, error) < 0)
        return -1;
    if (!stack_admits(stack, result))
        return 0;
    if (!warm && cold->unadmitted)
        box_admit(cold);
    result->warm = warm;
    return run_in(warm ? waiting : cold, job, result, error);
}

void sbx_run(const struct policy *policy, const struct sbx_caller *caller, const struct call *call,
             struct box *waiting, struct result *result)
{
    const struct request *request = call->request;
    struct job job = {.policy = policy, .call = call};
    cleanup_box struct box cold = NO_BOX;
    int64_t began = now();
    struct error error;
    struct id id;

    *result = (struct result)NO_RESULT;
    job.tier = policy_tier(policy, request->tier, &error);
    if (!job.tier || id_make(&id, &error) < 0) {
        result_fail(result, &error);
        return;
    }
    job.limits = job.tier->limits;
    snprintf(result->tier, sizeof result->tier, "%s", job.tier->name);
    snprintf(result->backend, sizeof result->backend, "%s", job.tier->backend->name);

    const struct sbx_run run = {
        .size = sizeof run,
        .id = id.text,
        .caller = caller,
        .tier = job.tier->name,
        .backend = job.tier->backend->name,
        .limits = &job.limits,
        .language = request->exec ? NULL : request->language ?: DEFAULT_LANGUAGE,
        .code = request->exec ? NULL : buffer_text(&request->code),
        .code_size = request->code.size,
        .args = strings_view(&request->args),
    };
    struct stack stack = {.policy = policy, .tier = job.tier, .run = &run, .keeper = NO_KEEPER};
    const char *rule = forbidden_by(&job, &error);

    if (rule)
        result_deny(result, rule, &error);
    else if (check_request(&job, &error) < 0 ||
             run_admitted(&job, &stack, &cold, waiting, result, &error) < 0)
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
