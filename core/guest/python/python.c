#include "guest/python/python.h"

#include "common/io.h"
#include "common/tree.h"

#include <fcntl.h>
#include <sys/socket.h>

/* Beside the work folder, where no input can be. It is gone before the program starts. */
#define WARM_NAME ".sbx-warm"
#define WARM_FOLDER "../" WARM_NAME

static const char script[] =
#include "warm_python.h"
    ;

void python_add_variables(struct strings *environment)
{
    strings_add(environment, "PYTHONUNBUFFERED=1");        /* a killed program's output is kept */
    strings_add(environment, "PYTHONDONTWRITEBYTECODE=1"); /* caches are not results */
    strings_add(environment, "PYTHONUTF8=1");              /* the same text, sooner */
}

static int write_script(const struct guest_box *box)
{
    cleanup_close int scratch = open(box->scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_close int fd =
        scratch < 0 ? -1 : tree_create(scratch, WARM_NAME "/sitecustomize.py", false);

    return fd < 0 ? -1 : write_all(fd, script, sizeof script - 1);
}

int python_start(struct warm_python *python, const struct guest_box *box,
                 const struct warm_up *warm_up, struct error *error)
{
    cleanup_strings struct strings command = {0}, environment = {0};
    char **old = variables_find(&box->environment, "PYTHONPATH");
    cleanup_free char *path =
        format("PYTHONPATH=" WARM_FOLDER "%s%s", old ? ":" : "", old ? strchr(*old, '=') + 1 : "");
    int ends[2];

    if (write_script(box) < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, "cannot prepare the warm interpreter: %m");

    cleanup_close int theirs = ends[1];
    python->control = ends[0];
    python->program = program_new();
    strings_extend(&environment, strings_view(&box->environment));
    variables_set(&environment, path);
    program_command(&command, &warm_up->interpreter, WARM_FOLDER "/start.pyc", &warm_up->preload);
    strings_take(&command, format("%zu", warm_up->preload.count));
    strings_take(&command, format("%td", strings_find(&warm_up->interpreter, PROGRAM_PLACEHOLDER) -
                                             warm_up->interpreter.items));
    if (program_start(python->program, box, &command, &environment, theirs, error) < 0)
        return -1;
    return program_check_interpreter(python->program, &command, error);
}

int python_read(struct warm_python *python, const struct guest_box *box, struct error *error)
{
    struct program *program = python->program;
    cleanup_buffer struct buffer printed = {0};
    char byte;

    python->ready = !python->ready && read(python->control, &byte, 1) == 1;
    if (!python->ready)
        program_kill(program, box);

    /* What it has printed so far is no part of the program's output. */
    while (buffer_read(&printed, program->output, 4 * KIB) > 0 ||
           buffer_read(&printed, program->errors, 4 * KIB) > 0)
        buffer_drop(&printed, printed.size - MIN(printed.size, 512));
    if (!python->ready)
        return fail(error, "the warm interpreter ended; check the pool's `preload`: %s",
                    buffer_text(&printed));
    return 0;
}

struct program *python_release(struct warm_python *python, const struct strings *command,
                               struct error *error)
{
    cleanup_buffer struct buffer words = {0};
    struct program *program = python->program;

    for (size_t i = 0; i < command->count; i++)
        put_text(&words, command->items[i]);
    if (!python->ready || write_all(python->control, words.data, words.size) < 0) {
        error_set(error, "the warm interpreter has gone; run the program again");
        return NULL;
    }
    close_fd(&python->control);
    python->program = NULL;
    return program;
}
