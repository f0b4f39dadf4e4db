-- An application that has grown for ten years. Its key is shop_order.id.
--
-- Each row of "cases" names an object that the report must list, and a statement that gives true
-- before the conversion, and false or an error after it. @ is the key of a new order.
-- Nothing else here may be reported, except as a suspect.
CREATE TABLE cases (object text, proof text);
CREATE SCHEMA audit;
CREATE TABLE customers (id serial PRIMARY KEY, parent_id int REFERENCES customers);
CREATE TABLE shop_order (
    id serial PRIMARY KEY,
    parent_id int REFERENCES shop_order,
    customer_id int REFERENCES customers,
    quantity int DEFAULT 2,
    code text GENERATED ALWAYS AS (quantity::text) STORED
);
CREATE TABLE lines (purchase int REFERENCES shop_order, position int DEFAULT 1);
CREATE TABLE refunds (
    purchase bigint REFERENCES shop_order,
    doubled numeric GENERATED ALWAYS AS (purchase * 2.0) STORED,
    bucket int GENERATED ALWAYS AS (purchase % 16) STORED
);
CREATE TABLE labels (purchase smallint REFERENCES shop_order, other int);
CREATE TABLE audit.trail (row_id int, wide bigint, n int);

-- Stored expressions
CREATE VIEW times_100 AS SELECT id, id * 100 AS ticket FROM shop_order;
CREATE VIEW nested AS WITH o AS (SELECT max(purchase) AS k FROM refunds) SELECT (SELECT k FROM o)::int AS k;
CREATE VIEW fine AS SELECT id AS k, id % 16 AS shard, id + 1 AS next, id::text AS label, quantity * 100 AS cents FROM shop_order;
CREATE VIEW over_view AS SELECT lpad(label, 8, '0') AS number, k FROM fine;
CREATE VIEW united AS SELECT k::int FROM (SELECT 0::bigint AS k UNION ALL SELECT purchase FROM refunds) u;
CREATE VIEW whole_row AS SELECT (to_jsonb(o) ->> 'id')::int AS k FROM shop_order o;
CREATE VIEW field AS SELECT (r).purchase::int AS k FROM (SELECT r FROM refunds r) s;
CREATE VIEW generated AS SELECT doubled::int AS k FROM refunds;
CREATE VIEW gathered AS SELECT array_agg(purchase)::int[] AS ks FROM refunds;
CREATE VIEW inexact AS SELECT id, id::float8 AS approximate FROM shop_order;
CREATE MATERIALIZED VIEW scaled AS SELECT id * quantity * 5 AS k FROM shop_order;
CREATE FUNCTION squeezed(bigint) RETURNS int RETURN $1;
CREATE VIEW through_function AS SELECT squeezed(purchase) AS k FROM refunds;
CREATE FUNCTION latest_refund() RETURNS int RETURN (SELECT max(purchase) FROM refunds);
CREATE RULE noted AS ON DELETE TO refunds WHERE old.bucket >= 0 DO ALSO INSERT INTO audit.trail (row_id) VALUES (old.purchase);
CREATE ROLE clerk; GRANT SELECT ON lines TO clerk; ALTER TABLE lines ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON lines USING (purchase * 1000 > 0);
INSERT INTO cases VALUES
    ('view public.times_100', 'SELECT ticket > 0 FROM times_100 WHERE id = @'),
    ('view public.nested', 'SELECT k = @ FROM nested'),
    ('view public.over_view', 'SELECT number::bigint = k FROM over_view WHERE k = @'),
    ('view public.united', 'SELECT max(k) = @ FROM united'),
    ('view public.whole_row', 'SELECT max(k) = @ FROM whole_row'),
    ('view public.field', 'SELECT max(k) = @ FROM field'),
    ('view public.generated', 'SELECT max(k) > 0 FROM generated'),
    ('view public.gathered', 'SELECT @ = ANY (ks) FROM gathered'),
    ('view public.inexact', 'SELECT approximate <> (id + 1)::float8 FROM inexact WHERE id = @'),
    ('materialized view public.scaled', 'REFRESH MATERIALIZED VIEW scaled; SELECT true'),
    ('view public.through_function', 'SELECT max(k) = @ FROM through_function'),
    ('function public.latest_refund()', 'SELECT latest_refund() = @'),
    ('rule noted on table public.refunds', 'DELETE FROM refunds; SELECT true'),
    ('policy even on table public.lines', 'SET LOCAL ROLE clerk; SELECT count(*) > 0 FROM lines');

CREATE VIEW counted AS SELECT count(purchase)::int AS n, sum(position)::int AS total FROM lines;
CREATE VIEW guarded AS SELECT CASE WHEN purchase <= 2147483647 THEN purchase::int END AS old FROM refunds;
CREATE VIEW only_old AS SELECT purchase::int FROM refunds WHERE purchase < 1000000;
CREATE VIEW sharded AS SELECT (purchase % 1000)::int AS a, bucket * 100 AS b, right(purchase::text, 4) AS c, hashint8(purchase) AS d FROM refunds;
CREATE VIEW joined AS SELECT purchase, other * 100 AS x FROM labels FULL JOIN lines USING (purchase);
CREATE VIEW other_member AS SELECT (to_jsonb(o) ->> 'quantity')::int AS n FROM shop_order o;
CREATE VIEW other_key AS SELECT c.id * 100 AS k FROM customers c JOIN shop_order o ON o.customer_id = c.id;
CREATE RULE kept AS ON UPDATE TO refunds DO ALSO INSERT INTO audit.trail (wide, n) VALUES (old.purchase, old.bucket);
CREATE RULE copied AS ON UPDATE TO labels DO ALSO INSERT INTO lines (purchase) VALUES (old.purchase);

-- Functions' text
CREATE FUNCTION in_variable(bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE v_order INTEGER;
BEGIN
    SELECT o.quantity, o.id INTO STRICT $1, v_order FROM public.shop_order AS o WHERE o.id = $1;
    RETURN true;
END $$;
CREATE FUNCTION in_loop() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE r record; k bigint; n int;
BEGIN
    FOR r IN SELECT * FROM lines LOOP k := r.purchase; n := k + 1; END LOOP;
    RETURN true;
END $$;
CREATE FUNCTION in_cursor() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE c CURSOR FOR SELECT k FROM fine ORDER BY k DESC; n int4;
BEGIN OPEN c; FETCH c INTO n; RETURN true; END $$;
CREATE FUNCTION in_dynamic_sql() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE n int; BEGIN EXECUTE 'SELECT max(id) FROM shop_order' INTO n; RETURN true; END $$;
CREATE FUNCTION by_argument(p_order integer) RETURNS boolean LANGUAGE sql AS 'SELECT true FROM lines WHERE purchase = p_order';
CREATE FUNCTION adds_line(int) RETURNS boolean LANGUAGE sql AS 'INSERT INTO lines (position, purchase) VALUES (2, $1) RETURNING true';
CREATE FUNCTION as_result() RETURNS integer LANGUAGE sql AS 'INSERT INTO shop_order DEFAULT VALUES RETURNING id';
CREATE FUNCTION as_table() RETURNS TABLE (n bigint, k int) LANGUAGE plpgsql AS
    'BEGIN RETURN QUERY SELECT count(*), purchase FROM lines GROUP BY 2; END';
CREATE FUNCTION in_cast() RETURNS bigint LANGUAGE sql AS 'SELECT CAST(max(purchase) AS int) FROM refunds';
CREATE FUNCTION takes_lock() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_advisory_xact_lock(17, NEW.purchase); RETURN NEW; END';
CREATE TRIGGER takes_lock BEFORE UPDATE ON lines FOR EACH ROW EXECUTE FUNCTION takes_lock();
CREATE FUNCTION audit.record() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO audit.trail (n, row_id) VALUES (1, OLD.id); RETURN NEW; END';
CREATE TRIGGER record AFTER UPDATE ON shop_order FOR EACH ROW EXECUTE FUNCTION audit.record();
INSERT INTO cases VALUES
    ('function public.in_variable(bigint)', 'SELECT in_variable(@)'),
    ('function public.in_loop()', 'SELECT in_loop()'),
    ('function public.in_cursor()', 'SELECT in_cursor()'),
    ('function public.in_dynamic_sql()', 'SELECT in_dynamic_sql()'),
    ('function public.by_argument(integer)', 'SELECT by_argument(@)'),
    ('function public.adds_line(integer)', 'SELECT adds_line(@)'),
    ('function public.as_result()', 'SELECT as_result() > 0'),
    ('function public.as_table()', 'SELECT max(k) = @ FROM as_table()'),
    ('function public.in_cast()', 'SELECT in_cast() = @'),
    ('function public.takes_lock()', 'UPDATE lines SET position = 3 RETURNING true'),
    ('function audit.record()', 'UPDATE shop_order SET quantity = 3 WHERE id = @ RETURNING true');

CREATE FUNCTION page(p_limit integer) RETURNS SETOF shop_order LANGUAGE sql AS 'SELECT * FROM shop_order ORDER BY id LIMIT p_limit';
CREATE FUNCTION how_many(p_customer int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE n integer; -- n := id
BEGIN
    SELECT count(id) INTO n FROM shop_order WHERE customer_id = p_customer AND id % 16 = n;
    RAISE NOTICE 'n := id, from shop_order';
    RETURN n;
END $$;
CREATE FUNCTION anchored() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE k shop_order.id%TYPE; shard int;
BEGIN SELECT max(id) INTO k FROM shop_order; shard := k % 16; PERFORM pg_advisory_xact_lock(k); RETURN k; END $$;
CREATE FUNCTION other_id() RETURNS int LANGUAGE sql AS 'SELECT c.id FROM customers c JOIN shop_order o ON o.customer_id = c.id';
CREATE FUNCTION counts() RETURNS trigger LANGUAGE plpgsql AS
    'DECLARE n int := NEW.quantity; BEGIN INSERT INTO audit.trail (wide, n) VALUES (NEW.id, n); RETURN NEW; END';
CREATE TRIGGER counts AFTER INSERT ON shop_order FOR EACH ROW EXECUTE FUNCTION counts();
CREATE FUNCTION resets() RETURNS bigint LANGUAGE sql AS $$ SELECT setval('shop_order_id_seq', max(id)) FROM shop_order $$;
CREATE FUNCTION other_sequence() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('customers_id_seq') FROM shop_order $$;

-- The old sequence
CREATE FUNCTION from_oracle() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN SELECT nextval('shop_order_id_seq') INTO NEW.id; RETURN NEW; END $$;
CREATE TRIGGER from_oracle BEFORE INSERT ON shop_order FOR EACH ROW WHEN (NEW.quantity = 9) EXECUTE FUNCTION from_oracle();
CREATE FUNCTION reserve() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('public.SHOP_ORDER_ID_SEQ'::regclass) $$;
CREATE TABLE quotes (id bigint DEFAULT nextval('shop_order_id_seq'));
INSERT INTO cases VALUES
    ('function public.from_oracle()', 'INSERT INTO shop_order (quantity) VALUES (9) RETURNING id > @'),
    ('function public.reserve()', 'SELECT reserve() > @'),
    ('default value for column id of table public.quotes', 'INSERT INTO quotes DEFAULT VALUES RETURNING id > @');

-- References without a foreign key
CREATE TABLE shipments (order_id int, purchase int, "firstShopOrderId" smallint, order_ids int[]);
CREATE TABLE comments (owner_type text, owner_id int);
CREATE TABLE tags (content_type_id int REFERENCES customers, object_id int);
INSERT INTO cases VALUES
    ('public.shipments.order_id', 'INSERT INTO shipments (order_id) VALUES (@) RETURNING true'),
    ('public.shipments.order_ids', 'INSERT INTO shipments (order_ids) VALUES (ARRAY[@]) RETURNING true'),
    ('public.shipments."firstShopOrderId"', 'INSERT INTO shipments ("firstShopOrderId") VALUES (@) RETURNING true');

CREATE TABLE harmless (
    parent_id int, border_id int, sort_order int, order_count int, order_id bigint,
    last_order_id int REFERENCES customers, author_id int, work_order_id serial
);
