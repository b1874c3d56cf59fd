#include "run/warm.h"

#include <poll.h>

/* In the work folder. The script removes it before the program starts. */
#define WARM_FOLDER ".sbx-warm"

static const char python_script[] =
#include "warm_python.h"
    ;

static void send_python(const struct tier *tier, struct buffer *out)
{
    const struct strings *words = &tier->pool.language->command;
    cleanup_strings struct strings command = {0};

    for (size_t i = 0; i < words->count; i++)
        strings_add(&command, equal(words->items[i], PROGRAM_PLACEHOLDER) ? WARM_FOLDER "/start.pyc"
                                                                          : words->items[i]);
    strings_extend(&command, strings_view(&tier->pool.preload));
    send_file_header(out, &(struct file_header){FILE_PLAIN, sizeof python_script - 1,
                                                WARM_FOLDER "/sitecustomize.py"});
    frame_add(out, FRAME_DATA, python_script, sizeof python_script - 1);

    size_t start = frame_begin(out, FRAME_WARM);
    put_text(out, "PYTHONPATH");
    put_text(out, WARM_FOLDER);
    put_texts(out, strings_view(&command));
    frame_end(out, start);
}

/* With no command, the guest only says when it is ready. */
static void send_nothing(struct buffer *out)
{
    size_t start = frame_begin(out, FRAME_WARM);

    put_text(out, NULL);
    put_text(out, NULL);
    put_texts(out, (const char *[]){NULL});
    frame_end(out, start);
}

static bool starts_interpreter(const struct tier *tier)
{
    return equal(tier->pool.language->name, "python");
}

int warm_open(struct box *box, const struct policy *policy, const struct tier *tier, int cancel,
              struct error *error)
{
    cleanup_exchange struct exchange exchange = {.cancel = cancel};
    struct report report = {.limits = &tier->limits, .warming = true};

    box->policy = policy;
    box->tier = tier;
    box->limits = tier->limits;
    box->idle_ms = (REMOTE_IDLE + WARMING_SECONDS * SECOND) / MILLISECOND;
    if (box_environment(tier, &(struct strings){0}, &box->environment, error) < 0 ||
        box_open(box, error) < 0)
        return -1;
    box_begin(box, &exchange);
    if (starts_interpreter(tier))
        send_python(tier, &exchange.out);
    else
        send_nothing(&exchange.out);
    return box_exchange(box, &exchange, &report, error);
}

bool warm_suits(const struct tier *tier, const struct job *job)
{
    const uint64_t set_at_start = SBX_WALL | SBX_CPU_TIME | SBX_OUTPUT;

    if (tier->pool.size == 0 || job->env.count > 0 || job->diagnosing)
        return false;
    for (int limit = 0; limit < LIMITS; limit++) {
        uint64_t asked = limit_get(&job->limits, limit);

        if (!(set_at_start >> limit & 1) && asked && asked != limit_get(&tier->limits, limit))
            return false;
    }
    return !starts_interpreter(tier) ||
           (!job->exec && equal(job->language ?: DEFAULT_LANGUAGE, tier->pool.language->name));
}

bool warm_matches(const struct box *waiting, const struct box *cold)
{
    if (waiting->tier != cold->tier || wait_for(waiting->stream, POLLIN, now()) == 0)
        return false;
    for (size_t i = 0; i < cold->environment.count; i++)
        if (!equal(waiting->environment.items[i], cold->environment.items[i]))
            return false;
    return true;
}
