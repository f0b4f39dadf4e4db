\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- Inserts go on while this runs, so it must neither alter nor lock the sequence
-- snowflake_internal.high_water. It replaces objects in place, which keeps a DBA's
-- grants on them and views over them.
