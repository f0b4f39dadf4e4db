/*
 * Preloaded into a server, to stop a commit between becoming visible and sending its
 * invalidations while a file exists. A commit that changes a catalog in the relation cache's
 * init file removes that file in between.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int unlink(const char *path)
{
    if (strstr(path, "pg_internal.init") && access("../hold", F_OK) == 0) {
        close(creat("../held", 0600));
        while (access("../hold", F_OK) == 0)
            usleep(2000);
    }
    return unlinkat(AT_FDCWD, path, 0);
}
