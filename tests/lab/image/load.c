/* Sandbox and workload for lab pods. With no argument it sleeps. Given a file, it carries
 * out each line appended to it and then adds one byte to FILE.ack:
 *
 *   anon MIB             hold this much anonymous memory in all
 *   leak MIB             take this much more each second, and obey nothing else
 *   child MIB            take this much in a child process, which then stays
 *   threads N            hold at least this many extra threads
 *   processes N          hold at least this many child processes
 *   allocate PATH MIB    reserve disk blocks without writing them
 *   write PATH MIB       write through the page cache
 *   read PATH TIMES      read a file, so that its pages turn active
 *   files DIR N          create this many more empty files
 *   remove PATH 0        delete a file
 *   ignore-term          outlast SIGTERM
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MIB (1L << 20)
#define MAX_MIB 4096

static char buffer[MIB];

static void leave(int signal) { (void)signal; _exit(0); }

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static void hold_memory(long mib) {
    static void *chunks[MAX_MIB];
    static long held;
    while (held < mib && held < MAX_MIB)
        chunks[held++] = mmap(NULL, MIB, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    while (held > mib && held > 0) munmap(chunks[--held], MIB);
}

/* It goes by the clock, so a node that thrashes does not slow it down. */
static void leak(long mib_per_second) {
    for (time_t began = time(NULL);; usleep(250000))
        hold_memory((time(NULL) - began) * mib_per_second);
}

static void hold_in_child(long mib) {
    if (fork() != 0) return;
    hold_memory(mib);
    idle(NULL);
}

static void hold_threads(long count) {
    static long held;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32768);
    while (held < count && pthread_create(&thread, &attributes, idle, NULL) == 0) held++;
}

static void hold_processes(long count) {
    static long held;
    for (; held < count; held++)
        if (fork() == 0) idle(NULL);
}

static void create_files(const char *dir, long count) {
    static long serial;
    char path[512];
    mkdir(dir, 0755);
    while (count--) {
        snprintf(path, sizeof path, "%s/%ld", dir, serial++);
        close(creat(path, 0644));
    }
}

static void use_file(const char *verb, const char *path, long n) {
    if (!strcmp(verb, "remove")) {
        if (unlink(path)) perror(path);
        return;
    }
    int fd = open(path, O_RDWR | O_CREAT, 0644);
    if (!strcmp(verb, "allocate") && fallocate(fd, 0, 0, n * MIB)) perror(path);
    if (!strcmp(verb, "write")) {
        while (n-- && write(fd, buffer, MIB) > 0) {}
        fsync(fd);
    }
    if (!strcmp(verb, "read"))
        while (n-- && lseek(fd, 0, SEEK_SET) == 0)
            while (read(fd, buffer, MIB) > 0) {}
    close(fd);
}

static void carry_out(const char *line) {
    char verb[16], path[256];
    long n;
    if (sscanf(line, "anon %ld", &n) == 1) hold_memory(n);
    else if (sscanf(line, "leak %ld", &n) == 1) leak(n);
    else if (sscanf(line, "child %ld", &n) == 1) hold_in_child(n);
    else if (sscanf(line, "threads %ld", &n) == 1) hold_threads(n);
    else if (sscanf(line, "processes %ld", &n) == 1) hold_processes(n);
    else if (sscanf(line, "files %255s %ld", path, &n) == 2) create_files(path, n);
    else if (sscanf(line, "%15s %255s %ld", verb, path, &n) == 3) use_file(verb, path, n);
    else if (!strcmp(line, "ignore-term\n")) signal(SIGTERM, SIG_IGN);
    else fprintf(stderr, "unknown command: %s", line);
}

int main(int argc, char **argv) {
    char line[512], ack_path[512];
    signal(SIGTERM, leave);
    if (argc < 2) idle(NULL);

    snprintf(ack_path, sizeof ack_path, "%s.ack", argv[1]);
    FILE *commands = fopen(argv[1], "r");
    int ack = open(ack_path, O_WRONLY | O_APPEND);
    if (!commands || ack < 0) return perror(argv[1]), 1;
    for (;;) {
        while (fgets(line, sizeof line, commands)) {
            carry_out(line);
            if (write(ack, ".", 1) < 0) perror(ack_path);
        }
        clearerr(commands);
        usleep(250000);
    }
}
