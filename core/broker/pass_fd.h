/* Handing a client's connection to another process, over a SOCK_SEQPACKET socket. */
#pragma once

#include "common/buffer.h"

/* Needs at least one byte to go with it. */
int send_descriptor(int socket, int fd, const void *data, size_t size);

/* Gives the descriptor and adds the bytes, at most ROUTE_MAX, to `data`. Gives -1 at the end. */
int receive_descriptor(int socket, struct buffer *data);
