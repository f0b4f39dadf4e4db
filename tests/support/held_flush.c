/* Preloaded into a server, to keep each flush from ending while a file exists. */
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int file)
{
    while (access("../hold", F_OK) == 0)
        usleep(2000);
    return (int) syscall(SYS_fdatasync, file);
}
