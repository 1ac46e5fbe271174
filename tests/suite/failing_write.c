// Loaded with LD_PRELOAD, this makes write number $FAILING_WRITE to a file, counted from 0, find the disk full.
#define _GNU_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long writes;

static int fails(int file) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || writes++ != atol(getenv("FAILING_WRITE"))) {
        return 0;
    }
    syscall(SYS_write, STDERR_FILENO, "injected\n", 9);
    errno = ENOSPC;
    return 1;
}

ssize_t write(int file, const void *bytes, size_t length) {
    return fails(file) ? -1 : syscall(SYS_write, file, bytes, length);
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    return fails(file) ? -1 : syscall(SYS_pwrite64, file, bytes, length, offset);
}
