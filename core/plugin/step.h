/* What a keeper does in its own process: talking to sbx, and bounding each call to a plugin. */
#pragma once

#include "common/protocol.h"

/* How long one step of a plugin may take, unless it asks for more. */
#define STEP_SECONDS 10

/* Leaves the caller's session, terminal and descriptors behind. */
void step_init(int control, int errors, int shared);

/* Names the instance that is about to be called, and starts its allowance. */
void step_begin(const char *instance);

/* The process is killed when its allowance runs out. Waiting for sbx has none. */
void step_allow(unsigned seconds);
void step_stop_clock(void);

/* For a step as long as the run: its allowance starts only when sbx hangs up. */
void step_allow_until_hangup(void);

void step_done(uint64_t answer);
void step_send_text(enum frame_type type, const char *text);
void step_note(const char *topic, const char *text);

/* Waits for a frame from sbx. False once sbx has hung up. */
bool step_receive(struct frame *frame);
