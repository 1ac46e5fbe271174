// inject FAULT STEP PROGRAM [ARG...]: runs the program, and injects a fault at its STEP-th call, from 0, that changes
// a file or a folder. It sees system calls, and so also those that a library makes without libc.
//
//   kill    sends SIGKILL before the call
//   fail    makes the call find the disk full
//   full    makes that call and every later one find it full
//   write   as fail, but counts only writes
//   trace   injects nothing, and prints each call's kind
//
// With $NO_RENAME_FLAGS set, the file system can neither exchange two names nor refuse to replace one, like NFS.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct {
    int number;
    const char *kind;
} calls[] = {
    {SYS_write, "write"},     {SYS_pwrite64, "write"},   {SYS_fsync, "sync"},      {SYS_fdatasync, "sync"},
    {SYS_openat, "create"},   {SYS_mkdirat, "create"},   {SYS_linkat, "rename"},   {SYS_renameat2, "rename"},
    {SYS_unlinkat, "remove"}, {SYS_renameat, "rename"},
#ifdef SYS_mkdir
    {SYS_mkdir, "create"},    {SYS_rename, "rename"},    {SYS_unlink, "remove"},   {SYS_rmdir, "remove"},
#endif
};
enum { CALLS = sizeof calls / sizeof *calls };

// The kind of a call that changes a file, or NULL.
static const char *change(const struct seccomp_notif *call) {
    int at = 0;
    while (calls[at].number != call->data.nr) at++;
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    if (!strcmp(calls[at].kind, "write") && (stat(path, &file) || !S_ISREG(file.st_mode))) return NULL;
    if (call->data.nr == SYS_openat && !(call->data.args[2] & O_CREAT)) return NULL;
    return calls[at].kind;
}

// The filter holds for this process too, so it must make none of the calls above.
static void say(const char *line) {
    writev(STDERR_FILENO, (struct iovec[]){{(char *)line, strlen(line)}, {"\n", 1}}, 2);
}

int main(int count, char **args) {
    if (count < 4) return 125;
    const char *fault = args[1];
    long step = atol(args[2]), seen = 0;
    struct sock_filter filter[CALLS + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (int at = 0; at < CALLS; at++) {
        filter[1 + at] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[at].number, CALLS - at, 0);
    }
    filter[CALLS + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    filter[CALLS + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    struct sock_fprog program = {CALLS + 3, filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (listener < 0) return perror("seccomp"), 125;
    pid_t child = fork();
    if (child == 0) _exit(execv(args[3], args + 3));

    struct pollfd events[] = {{listener, POLLIN, 0}, {syscall(SYS_pidfd_open, child, 0), POLLIN, 0}};
    while (poll(events, 2, -1) > 0 && !events[1].revents) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        const char *kind = change(&call);
        int error = 0;
        if (call.data.nr == SYS_renameat2 && call.data.args[4] && getenv("NO_RENAME_FLAGS")) {
            error = EINVAL;
        } else if (kind && !strcmp(fault, "trace")) {
            say(kind);
        } else if (kind && (strcmp(fault, "write") || !strcmp(kind, "write"))) {
            if (seen == step) say("injected");
            if (seen == step && !strcmp(fault, "kill")) kill(child, SIGKILL);
            if (seen == step || (seen > step && !strcmp(fault, "full"))) error = ENOSPC;
            seen++;
        }
        struct seccomp_notif_resp answer = {call.id, 0, -error, error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    int status;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
