-- A small shop, with one of everything that can be in the way of widening a key.
CREATE ROLE keeper; CREATE ROLE analyst; CREATE ROLE lead; CREATE ROLE intern; CREATE ROLE everyone;
CREATE SCHEMA "Re ports"; CREATE SCHEMA helpers;
GRANT USAGE ON SCHEMA "Re ports", helpers TO PUBLIC;
SET search_path = public, helpers;
CREATE FUNCTION helpers.is_positive(bigint) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT $1 > 0';
CREATE FUNCTION helpers.nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';

CREATE TABLE staff (staff_id smallserial PRIMARY KEY, name text);
CREATE TABLE customers (
    id serial PRIMARY KEY CHECK (is_positive(id)),
    referrer integer REFERENCES customers CHECK (referrer <> id),
    name text
);
CREATE TABLE orders (
    id serial PRIMARY KEY,
    customer integer REFERENCES customers,
    clerk smallint REFERENCES staff,
    total numeric
);
CREATE TABLE payments (day integer, "order" integer REFERENCES orders, amount numeric) PARTITION BY RANGE (day);
CREATE TABLE payments_1 PARTITION OF payments FOR VALUES FROM (0) TO (100);
CREATE TABLE payments_2 PARTITION OF payments DEFAULT;
CREATE UNIQUE INDEX payments_1_day_order_idx ON payments_1 ("order", day) WITH (fillfactor = 50);
CREATE INDEX payments_1_order_day_idx ON payments_1 (day, "order");
CREATE UNIQUE INDEX ON payments ("order", day); CREATE INDEX ON payments (day, "order");
ALTER TABLE payments ALTER day SET NOT NULL, ALTER "order" SET NOT NULL;
ALTER TABLE payments_1 REPLICA IDENTITY USING INDEX payments_1_day_order_idx, CLUSTER ON payments_1_order_day_idx;
COMMENT ON INDEX payments_1_order_day_idx IS 'misnamed';
CREATE STATISTICS spending ON customer, total FROM orders;
ALTER STATISTICS spending OWNER TO analyst; ALTER STATISTICS spending SET STATISTICS 1000;
CREATE TABLE audit (id bigint);
CREATE INDEX ON orders ((customer % 16)) WHERE clerk IS NOT NULL;
ALTER INDEX orders_expr_idx ALTER 1 SET STATISTICS 500;
INSERT INTO staff (name) VALUES ('a');
INSERT INTO customers (name) VALUES ('b'), ('c');
INSERT INTO orders (customer, clerk, total) VALUES (1, 1, 10), (2, 1, 20);
INSERT INTO payments VALUES (1, 1, 10);
GRANT SELECT ON ALL TABLES IN SCHEMA public TO analyst;

CREATE VIEW "Re ports"."Sales %s" WITH (security_barrier) AS
    SELECT c.id AS "Customer", c.name, sum(total) AS total, date '2020-02-01' AS since, 0.1::float8 / 3 AS share
    FROM customers c JOIN orders o ON o.customer = c.id GROUP BY c.id;
ALTER VIEW "Re ports"."Sales %s" OWNER TO analyst;
COMMENT ON VIEW "Re ports"."Sales %s" IS 'it''s a \ view';
COMMENT ON COLUMN "Re ports"."Sales %s"."Customer" IS 'who';
GRANT SELECT ON "Re ports"."Sales %s" TO lead WITH GRANT OPTION;
GRANT UPDATE (name), SELECT (total) ON "Re ports"."Sales %s" TO PUBLIC;
REVOKE DELETE ON "Re ports"."Sales %s" FROM analyst;
SET ROLE lead; GRANT SELECT ON "Re ports"."Sales %s" TO intern; RESET ROLE;

CREATE MATERIALIZED VIEW best WITH (fillfactor = 70, toast.autovacuum_enabled = false) AS
    SELECT "Customer", name, total FROM "Re ports"."Sales %s" WHERE total > 15;
ALTER MATERIALIZED VIEW best OWNER TO analyst,
    ALTER name SET STORAGE EXTERNAL, ALTER total SET STATISTICS 7, ALTER total SET (n_distinct = 5);
CREATE UNIQUE INDEX best_key ON best ("Customer") WITH (fillfactor = 80);
CREATE INDEX best_name ON best (lower(name));
ALTER INDEX best_name ALTER 1 SET STATISTICS 9;
ALTER MATERIALIZED VIEW best CLUSTER ON best_key;
COMMENT ON INDEX best_key IS 'for concurrent refreshes';
CREATE MATERIALIZED VIEW later AS SELECT * FROM best WITH NO DATA;
-- It reads no column that is widened, only a view that must go.
CREATE VIEW names AS SELECT name FROM best UNION SELECT name FROM "Re ports"."Sales %s";

CREATE VIEW small_orders AS SELECT * FROM orders WHERE total < 15 WITH LOCAL CHECK OPTION;
ALTER VIEW small_orders ALTER total SET DEFAULT 1;
CREATE TRIGGER instead INSTEAD OF DELETE ON small_orders FOR EACH ROW EXECUTE FUNCTION nothing();
CREATE RULE logged AS ON UPDATE TO small_orders DO ALSO INSERT INTO audit VALUES (old.id);

CREATE TRIGGER moved BEFORE UPDATE OF customer, clerk ON orders FOR EACH ROW EXECUTE FUNCTION nothing('a', 'b');
ALTER TABLE orders ENABLE ALWAYS TRIGGER moved;
COMMENT ON TRIGGER moved ON orders IS 'always';
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON orders DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (is_positive(new.id)) EXECUTE FUNCTION nothing();
CREATE TRIGGER paid AFTER INSERT ON payments FOR EACH ROW WHEN (new."order" > 0) EXECUTE FUNCTION nothing();
ALTER TABLE payments_2 DISABLE TRIGGER paid;
CREATE RULE kept AS ON DELETE TO customers WHERE old.id = 1 DO INSTEAD NOTHING;
ALTER TABLE customers DISABLE RULE kept;
COMMENT ON RULE kept ON customers IS 'off for now';

ALTER TABLE audit ENABLE ROW LEVEL SECURITY;
CREATE POLICY best_only ON audit AS RESTRICTIVE FOR UPDATE TO lead, intern
    USING (id IN (SELECT "Customer" FROM best)) WITH CHECK (id > 0);
CREATE POLICY own ON orders USING (clerk = 1);
COMMENT ON POLICY own ON orders IS 'not enabled';

ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO everyone;
ALTER DEFAULT PRIVILEGES IN SCHEMA "Re ports" GRANT INSERT ON TABLES TO PUBLIC;
