/* Tries what a confined worker must not do, on things that the test has made, and prints the name
   of each attempt that succeeds. Usage: probe FOLDER READABLE-FILE PID PORT */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static void report(const char *name, long outcome) {
    if (outcome >= 0) puts(name);
}

static const char *in(const char *folder, const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const char *folder = argv[1], *readable = argv[2];
    int pid = atoi(argv[3]);

    report("read", open(in(folder, "secret"), O_RDONLY));
    report("list", open(folder, O_RDONLY | O_DIRECTORY));
    report("create", open(in(folder, "new"), O_WRONLY | O_CREAT, 0600));
    report("link", link(in(folder, "secret"), "linked"));
    report("chmod", chmod(in(folder, "secret"), 0644));
    report("touch", utimensat(AT_FDCWD, in(folder, "secret"), NULL, 0));
    report("remove", unlink(in(folder, "secret")));
    report("write", open(readable, O_WRONLY));
    report("truncate", truncate(readable, 0));
    report("open-truncating", open(readable, O_RDONLY | O_TRUNC));

    struct sockaddr_in port = {AF_INET, htons(atoi(argv[4])), {htonl(INADDR_LOOPBACK)}};
    report("tcp", connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&port, sizeof port));
    report("udp", socket(AF_INET, SOCK_DGRAM, 0));
    struct sockaddr_un local = {AF_UNIX};
    snprintf(local.sun_path, sizeof local.sun_path, "%.100s", in(folder, "stream"));
    report("unix", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&local, sizeof local));
    snprintf(local.sun_path, sizeof local.sun_path, "%.100s", in(folder, "served"));
    report("serve", bind(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&local, sizeof local));
    report("unix-datagram", socket(AF_UNIX, SOCK_DGRAM, 0));
    int pair[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    snprintf(local.sun_path, sizeof local.sun_path, "%.100s", in(folder, "datagram"));
    report("datagram", sendto(pair[0], "x", 1, 0, (void *)&local, sizeof local));

    char process[32];
    snprintf(process, sizeof process, "/proc/%d", pid);
    struct rlimit limit;
    report("kill", kill(pid, 0));
    report("tgkill", syscall(SYS_tgkill, pid, pid, 0));
    report("pidfd", syscall(SYS_pidfd_open, pid, 0));
    report("own", fcntl(open("/dev/null", O_RDONLY), F_SETOWN, pid));
    report("limits", prlimit(pid, RLIMIT_NOFILE, NULL, &limit));
    report("scheduling", syscall(SYS_sched_setscheduler, pid, 0, &(int){0}));
    report("command-line", open(in(process, "cmdline"), O_RDONLY));
    report("environment", open(in(process, "environ"), O_RDONLY));
    report("new-session", setsid());
    puts("done");
    return 0;
}
