/* A traced task that is stopped in a system call. The only file that knows the registers. */
#pragma once

#include "common/base.h"

#include <sys/user.h>

struct syscall {
    pid_t task;
    long number;
    uint64_t args[6];
    struct user_regs_struct registers;
};

int syscall_fetch(struct syscall *call, pid_t task);

/* Makes the call give `result` (or -errno) without being made. */
int syscall_answer(struct syscall *call, long result);

/* Changes an argument: before the call, or after it to put the old one back. */
int syscall_set_argument(struct syscall *call, int index, uint64_t value);

/* The task's memory. Other threads can change it at any time, so read once and use the copy. */
int syscall_read(const struct syscall *call, uint64_t address, void *data, size_t size);
int syscall_read_text(const struct syscall *call, uint64_t address, char *text, size_t size);

/* Puts `text` in the unused stack, in one of two slots. Gives its address, or 0. */
#define PLANTED_MAX 512
uint64_t syscall_plant_text(const struct syscall *call, int slot, const char *text);
