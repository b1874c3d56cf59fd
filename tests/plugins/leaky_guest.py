"""A guest with no box around it, which holds no limit: what every attack must get through."""
import os
import struct
import subprocess
import sys
import tempfile

SETUP, START, FILE, DATA, STARTED, STDOUT, STDERR, ENDED = 1, 3, 5, 6, 9, 10, 11, 12
LIMITS = 8 * 8


def send(kind, payload=b""):
    os.write(1, struct.pack("<IHH", len(payload), kind, 0) + payload)


def receive():
    size, kind, _ = struct.unpack("<IHH", sys.stdin.buffer.read(8))
    return kind, sys.stdin.buffer.read(size)


def main():
    given = set()
    while (frame := receive())[0] != START:
        kind, payload = frame
        if kind == FILE:
            name = payload[16:].split(b"\0")[0]
            given.add(name)
        elif kind == DATA:
            with open(name, "ab") as file:
                file.write(payload)

    wants_files = frame[1][LIMITS]
    command = frame[1][LIMITS + 24:].split(b"\0")[:-1]
    send(STARTED)

    # The program's output is passed on as it comes, so that it is known to have started.
    program = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PATH": "/usr/bin:/bin"},
    )
    for line in program.stdout:
        send(STDOUT, line)
    code = program.wait()
    for name in set(os.listdir(b".")) - given if wants_files else ():
        if os.path.isfile(name) and os.path.getsize(name) < 1024:
            with open(name, "rb") as file:
                contents = file.read()
            send(FILE, struct.pack("<QQ", 0, len(contents)) + name + b"\0\0")
            send(DATA, contents)
    return struct.pack("<6q", code << 8 if code >= 0 else -code, 0, 0, 0, -1, -1)


# In memory, because one attack makes 100,000 files. The parent outlives an attack on the guest.
with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
    os.chdir(work)
    if (guest := os.fork()) == 0:
        send(ENDED, main())
        os._exit(0)
    os.close(1)
    os.waitpid(guest, 0)
