/* What a box's keeper does: it calls the backend's open(), relay() and close(). */
#pragma once

#include "run/box.h"

/* Starts the keeper. `stream` is the guest's end. */
int backend_start(struct box *box, int stream, struct error *error);

/* After that keeper has died: starts another, which removes the box by its id. */
void backend_sweep(struct box *box);
