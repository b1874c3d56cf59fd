/* The program's process: its environment, its start and its end. */
#pragma once

#include "common/buffer.h"
#include "guest/guest.h"

struct program {
    const struct guest_box *box;
    pid_t pid;                 /* 0 until it is started */
    int input, output, errors; /* the guest's ends of its pipes */
    int control;               /* a socket to a warm interpreter, which has it as descriptor 3 */
    int exec_errno;            /* why the command could not be run, or 0 */
    int wait_status;
    bool exited;
};

/* Defaults, then the guest's own environment, then the box's folders, then `variables`. */
void program_environment(struct strings *environment, const struct guest_box *box,
                         const struct sbx_limits *limits, const struct strings *variables);

/* A command that cannot be run is not a failure here: see exec_errno. */
int program_start(struct program *program, const struct sbx_limits *limits,
                  const struct strings *command, const struct strings *environment, bool warm,
                  struct error *error);

/* Collects the dead. True if any descendant is left. */
bool program_reap(struct program *program);

/* Kills every descendant, and waits until they are gone. */
void program_end(struct program *program);
