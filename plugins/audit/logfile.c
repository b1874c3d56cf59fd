/*
 * Runs share nothing but the file, so they agree through locks on it, which the kernel drops when
 * their holder dies. Byte 0 is held while appending. Each run in flight holds one of the bytes
 * after it, its ticket, and every writer leaves room past the end of the file for all the tickets.
 */
#include "audit/logfile.h"

#include "audit/record.h"
#include "common/io.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define APPENDING 0
#define FIRST_TICKET 1

/* A link could lead root to any file, and a FIFO could block. */
#define OPEN_FLAGS (O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

enum claim {
    TAKE_TICKET,
    USE_TICKET,
    NO_TICKET,
};

static int lock_byte(int fd, int command, short type, off_t byte)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1});
}

/* The highest ticket that another run holds, or 0. */
static off_t highest_ticket(int fd)
{
    for (off_t highest = 0;;) {
        struct flock above = {.l_type = F_WRLCK, .l_start = FIRST_TICKET + highest};

        if (fcntl(fd, F_OFD_GETLK, &above) < 0)
            return -1;
        if (above.l_type == F_UNLCK)
            return highest;
        if (above.l_len != 1)
            return errno = EBUSY, -1; /* some other program's lock */
        highest = above.l_start;
    }
}

static int take_ticket(int fd)
{
    for (off_t ticket = FIRST_TICKET; lock_byte(fd, F_OFD_SETLK, F_WRLCK, ticket) < 0; ticket++)
        if (errno != EAGAIN)
            return -1;
    return 0;
}

/* Makes sure that `size` bytes can follow `end`, with room to spare for the others' tickets. */
static int reserve(int fd, off_t end, size_t size)
{
    off_t tickets = highest_ticket(fd), room = (off_t)(size + tickets * END_RECORD_MAX);
    struct rlimit largest;
    struct statvfs disk;

    if (tickets < 0 || getrlimit(RLIMIT_FSIZE, &largest) < 0)
        return -1;
    if ((rlim_t)(end + room) > largest.rlim_cur)
        return errno = EFBIG, -1;
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, end, room) == 0)
        return 0;

    /* Where blocks cannot be set aside, the next best is to see that they are free now. */
    if (errno != EOPNOTSUPP || fstatvfs(fd, &disk) < 0)
        return -1;
    if (disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < (uint64_t)room)
        return errno = ENOSPC, -1;
    return 0;
}

/* A power cut, or a kill in the middle of a write, must not spoil the next record too. */
static bool ends_mid_line(int fd, off_t end)
{
    char last;

    return end > 0 && pread(fd, &last, 1, end - 1) == 1 && last != '\n';
}

static int write_whole(int fd, off_t end, const struct buffer *line)
{
    if (write_all(fd, "\n", ends_mid_line(fd, end)) == 0 &&
        write_all(fd, line->data, line->size) == 0)
        return 0;

    /* Cutting off the fragment frees the room beyond it as well. */
    int cause = errno;
    if (ftruncate(fd, end) == 0)
        reserve(fd, end, END_RECORD_MAX);
    return errno = cause, -1;
}

static int append_locked(int fd, const struct buffer *line, enum claim claim)
{
    size_t needed = 1 + line->size + (claim == TAKE_TICKET ? END_RECORD_MAX : 0);
    off_t end = lseek(fd, 0, SEEK_END);

    if (end < 0 || (claim != USE_TICKET && reserve(fd, end, needed) < 0) ||
        (claim == TAKE_TICKET && take_ticket(fd) < 0))
        return -1;
    return write_whole(fd, end, line);
}

static int append(const struct logfile *log, int fd, const struct buffer *line, enum claim claim,
                  struct error *error)
{
    if (lock_byte(fd, F_OFD_SETLKW, F_WRLCK, APPENDING) < 0)
        return fail(error, "cannot lock the audit log %s (%m); keep it on a local disk", log->path);

    int status = append_locked(fd, line, claim);
    if (lock_byte(fd, F_OFD_SETLK, F_UNLCK, APPENDING) < 0 || status < 0 ||
        (log->sync && fdatasync(fd) < 0))
        return fail(error, "cannot write the audit log %s (%m); ask the admin to %s", log->path,
                    errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? "make room for it"
                                                                         : "look at it");
    return 0;
}

static int open_log(const char *path, struct error *error)
{
    cleanup_close int fd = open(path, O_RDWR | OPEN_FLAGS, 0600);
    struct stat file;

    /* Callers may be allowed to write the log but not to read it. */
    if (fd < 0 && errno == EACCES)
        fd = open(path, O_WRONLY | OPEN_FLAGS, 0600);
    if (fd < 0 || fstat(fd, &file) < 0)
        return fail(error, "cannot open the audit log %s (%m); %s", path,
                    errno == ENOENT   ? "make its folder"
                    : errno == EACCES ? "run through the broker, or let this user write it"
                                      : "`file` must be a regular file on a writable disk");
    if (!S_ISREG(file.st_mode))
        return fail(error, "the audit log %s is no regular file; name one, or use `syslog`", path);
    return steal_fd(&fd);
}

int logfile_start(struct logfile *log, const struct buffer *line, struct error *error)
{
    log->started = open_log(log->path, error);
    return log->started < 0 ? -1 : append(log, log->started, line, TAKE_TICKET, error);
}

int logfile_end(struct logfile *log, const struct buffer *line, struct error *error)
{
    cleanup_close int started = steal_fd(&log->started);
    struct stat ours = {0}, named;

    /* After a rotation the old file may be compressed at any moment, so the new one comes first. */
    if (started < 0 || fstat(started, &ours) < 0 || lstat(log->path, &named) < 0 ||
        named.st_dev != ours.st_dev || named.st_ino != ours.st_ino) {
        cleanup_close int current = open_log(log->path, error);

        if (current >= 0 && append(log, current, line, NO_TICKET, error) == 0)
            return 0;
        if (ours.st_nlink == 0)
            return -1;
    }
    return append(log, started, line, USE_TICKET, error);
}
