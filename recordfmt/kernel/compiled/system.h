/* What the kernel asks of the operating system. Where POSIX is missing, hints do nothing and reads fail, which leaves
   them to Python. */
#ifndef RECORDFMT_SYSTEM_H
#define RECORDFMT_SYSTEM_H

#include <stdint.h>
#include <stdlib.h>

/* Wait until a page is in memory. */
static inline void rf_touch(const uint8_t *address) { (void)*(const volatile uint8_t *)address; }

/* glibc gives a batch's many values back to the system when they are freed, and the next batch pays a page fault for
   each 4 KiB, which costs more than the copy. It keeps twice the largest block of up to 32 MiB that it has seen freed,
   so this shows it one: the batch is then treated as one array of its size would be. */
static void rf_expect_allocations(size_t total) {
#ifdef __GLIBC__
    static size_t largest = 128 << 10;
    size_t size = total < 31 << 20 ? total : 31 << 20;
    if (size > largest) {
        void *volatile block = malloc(largest = size);
        free(block);
    }
#endif
}

#ifdef _WIN32

static uint64_t rf_nanoseconds(void) { return 0; }
static void rf_readahead(int descriptor, uint64_t start, uint64_t size) {}
static int rf_open(const char *path) { return -1; }
static void rf_close(int descriptor) {}
static int rf_read(int descriptor, uint8_t *to, uint64_t start, uint64_t size) { return 0; }
static size_t rf_take_turn(size_t *counter) { return (*counter)++; }
static void rf_run_twice(void *(*work)(void *), void *argument) { work(argument); }

#else

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static inline uint64_t rf_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Request readahead for part of a file or, with the descriptor -1, of the memory map at the address `start`. */
static void rf_readahead(int descriptor, uint64_t start, uint64_t size) {
    if (descriptor < 0) {
        uint64_t lead = start % (uint64_t)sysconf(_SC_PAGESIZE);
        madvise((void *)(uintptr_t)(start - lead), size + lead, MADV_WILLNEED);
        return;
    }
#if defined(POSIX_FADV_WILLNEED)
    posix_fadvise(descriptor, start, size, POSIX_FADV_WILLNEED);
#elif defined(F_RDADVISE)
    struct radvisory advice = {(off_t)start, (int)size};
    fcntl(descriptor, F_RDADVISE, &advice);
#endif
}

static int rf_open(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO would block */ }

static void rf_close(int descriptor) { close(descriptor); }

/* Read `size` bytes at `start`, and return whether all were read. */
static int rf_read(int descriptor, uint8_t *to, uint64_t start, uint64_t size) {
    while (size) {
        ssize_t count = pread(descriptor, to, size < 1 << 30 ? size : 1 << 30, start); /* macOS refuses 2 GiB */
        if (count <= 0) return 0;
        to += count, start += count, size -= count;
    }
    return 1;
}

static size_t rf_take_turn(size_t *counter) { return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }

/* Run `work` in this thread and, if the process has a second core, in another at the same time. That thread ends with
   the call, so none is left behind for a fork. */
static void rf_run_twice(void *(*work)(void *), void *argument) {
    pthread_t other;
    int has_company = 1;
#ifdef CPU_COUNT
    cpu_set_t cores;
    has_company = sched_getaffinity(0, sizeof cores, &cores) || CPU_COUNT(&cores) > 1;
#endif
    has_company = has_company && !pthread_create(&other, NULL, work, argument);
    work(argument);
    if (has_company) pthread_join(other, NULL);
}

#endif
#endif
