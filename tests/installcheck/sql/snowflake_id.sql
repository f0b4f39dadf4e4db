CREATE EXTENSION snowflake_id;
\pset format unaligned
\pset tuples_only on
SELECT snowflake_format(265605588183052288, 'twitter'), snowflake_worker_id(265605588183052288, 'twitter');
SELECT snowflake_encode(265605588183052288), snowflake_decode('07bwy-w0704-w00');
SELECT snowflake_encrypt(0, '\x2b7e151628aed2a6abf7158809cf4f3c');
-- A server with a worker ID makes IDs, and any other refuses to.
CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
DO $$
BEGIN
    INSERT INTO orders SELECT FROM generate_series(1, 10000);
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    NULL;
END $$;
SELECT (SELECT count(*) FROM orders) = 10000 * ready::integer FROM snowflake_status;
DROP TABLE orders;
DROP EXTENSION snowflake_id;
