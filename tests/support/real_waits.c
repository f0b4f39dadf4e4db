/*
 * Preloaded before libfaketime, to keep it out of these two waits. Inside them it
 * turns itself off, so a signal handler would see real time. Up to PostgreSQL 15
 * that is where the postmaster remakes shared memory and forks workers.
 */
#include <dlfcn.h>
#include <sys/epoll.h>
#include <sys/select.h>

static __typeof__(select) *real_select;
static __typeof__(epoll_wait) *real_epoll_wait;

__attribute__((constructor)) static void find_in_libc(void)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY);

    real_select = dlsym(libc, "select");
    real_epoll_wait = dlsym(libc, "epoll_wait");
}

int select(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *limit)
{
    return real_select(count, reads, writes, errors, limit);
}

int epoll_wait(int set, struct epoll_event *events, int count, int limit)
{
    return real_epoll_wait(set, events, count, limit);
}
