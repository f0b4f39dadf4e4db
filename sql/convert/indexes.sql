
-- Converting a table: what ALTER TABLE forgets of indexes and statistics

CREATE FUNCTION snowflake_internal.rename_partition_index(root regclass, partition regclass, name name) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM snowflake_internal.run_ddl(
        snowflake_internal.renaming_ddl(root, partition, name), pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON FUNCTION snowflake_internal.rename_partition_index(regclass, regclass, name) IS
    'gives a name to the part of a partitioned index that is on one partition';

-- Another new index may have been given the name, and gets its own in its turn.
CREATE FUNCTION snowflake_internal.renaming_ddl(root regclass, partition regclass, name name) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT ddl
        FROM pg_partition_tree(root) JOIN pg_index ON indexrelid = relid AND indrelid = partition
        JOIN pg_class own ON own.oid = relid AND own.relname <> name
        LEFT JOIN pg_class other ON (other.relnamespace, other.relname) = (own.relnamespace, name),
            unnest(ARRAY[
                'ALTER INDEX ' || other.oid::regclass || ' RENAME TO renamed_' || other.oid,
                format('ALTER INDEX %s RENAME TO %I', relid, name)]) ddl
        WHERE ddl IS NOT NULL)
$$;
COMMENT ON FUNCTION snowflake_internal.renaming_ddl(regclass, regclass, name) IS
    'the statements of rename_partition_index';

-- ALTER TABLE makes indexes and statistics objects anew, and forgets some things. Of a
-- partition's part of an index it forgets everything, even the name.
CREATE FUNCTION snowflake_internal.index_ddl(tbl regclass, key smallint) RETURNS SETOF text
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    WITH holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key) WHERE narrow
    ), remade AS (
        SELECT i.*, c.*, indexrelid::regclass AS index, indrelid::regclass AS host, pg_partition_root(indexrelid) AS root
        FROM pg_index i JOIN pg_class c ON c.oid = indexrelid
        WHERE EXISTS (
            SELECT FROM holder
            WHERE rel = indrelid AND (num = ANY (indkey) OR concat(indexprs, indpred) ~ format(':varattno %s ', num)))
    ), step (phase, ddl) AS (
        SELECT 1, format('SELECT snowflake_internal.rename_partition_index(%L, %L, %L)', root, host, relname)
        FROM remade WHERE relispartition
        UNION ALL
        SELECT 2, unnest(ARRAY[
            CASE WHEN indisreplident THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', host, relname) END,
            CASE WHEN indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', host, relname) END,
            (SELECT format('ALTER INDEX %s SET (', index) || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(reloptions) WHERE relkind = 'i'),
            (SELECT format('ALTER INDEX %s SET TABLESPACE %I', index, spcname) FROM pg_tablespace t WHERE t.oid = reltablespace),
            (SELECT snowflake_internal.comment_ddl(format('INDEX %s', index), 'pg_class', index, 0)),
            (SELECT snowflake_internal.comment_ddl(format('CONSTRAINT %I ON %s', conname, host), 'pg_constraint', k.oid, 0)
             FROM pg_constraint k WHERE conindid = index AND contype <> 'f')])
        FROM remade WHERE relispartition
        UNION ALL
        SELECT 2, format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS ', index, attnum) || nullif(attstattarget, -1)
        FROM remade JOIN pg_attribute ON attrelid = index
        UNION ALL
        SELECT DISTINCT 2, format('ALTER STATISTICS %s.%I ', stxnamespace::regnamespace, stxname)
            || unnest(ARRAY['OWNER TO ' || stxowner::regrole, 'SET STATISTICS ' || nullif(stxstattarget, -1)])
        FROM holder JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_statistic_ext s ON (s.tableoid, s.oid) = (classid, objid)
        WHERE pg_has_role(stxowner, 'USAGE')
    )
    SELECT ddl FROM step WHERE ddl IS NOT NULL ORDER BY phase, ddl COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_internal.index_ddl(regclass, smallint) IS
    'the statements that restore what widening a column takes from its indexes and statistics';
