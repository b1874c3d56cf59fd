/* What a keeper does in its own process: talking to sbx, bounding its time, starting the box. */
#pragma once

#include "policy/trust.h"
#include "wire/protocol.h"

/* How long one step of a plugin may take, unless it asks for more. */
#define STEP_SECONDS 10

/* Leaves the caller's session, terminal and descriptors behind. */
void inside_begin(int control, int complaints, int shared);

/* Names the instance that is about to be called, and starts its allowance. */
void inside_step(const char *instance);

/* The process is killed when its allowance runs out. Waiting for sbx has none. */
void inside_allow(unsigned seconds);
void inside_stop_clock(void);

/* For a step as long as the run: its allowance starts only when sbx hangs up. */
void inside_allow_until_hangup(void);

void inside_done(uint64_t answer);
void inside_say(enum frame_type type, const char *text);
void inside_note(const char *topic, const char *text);

/* Waits for a frame from sbx. False once sbx has hung up. */
bool inside_listen(struct frame *frame);

/* host->spawn(), and its undoing. */
pid_t inside_spawn(const char *const *argv, int stream, enum trust trust, struct error *error);
void inside_end_spawned(void);
