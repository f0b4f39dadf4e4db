/* A module that takes seven of PostgreSQL's ten slots for relcache callbacks. The server takes two. */
#include "postgres.h"

#include "fmgr.h"
#include "utils/inval.h"

PG_MODULE_MAGIC;

static void ignore(Datum argument, Oid relation) {}

PGDLLEXPORT void _PG_init(void)
{
    for (int n = 0; n < 7; n++)
        CacheRegisterRelcacheCallback(ignore, 0);
}
