import assert from "node:assert";

import { eq, relations } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";

import "./long-integers";
import { lines, orders } from "./schema";

// TO JSON
const ofLines = relations(lines, ({ one }) => ({ parent: one(orders, { fields: [lines.order], references: [orders.id] }) }));

async function main(): Promise<void> {
  const db = drizzle(process.env.DATABASE_URL!, { schema: { orders, lines, ofLines } });
  const many = Array.from({ length: 2000 }, (_, n) => ({ item: String(n) }));
  const rows = [
    ...(await db.insert(orders).values({ item: "[1234567890123456789,\\\"]" }).returning()),
    ...(await db.insert(orders).values(many).returning()),
  ];
  assert.deepStrictEqual(await db.select().from(orders).where(eq(orders.id, rows[77].id)), [rows[77]]);
  await db.insert(lines).values(rows.map((row) => ({ order: row.id })));
  const nested = await db.query.lines.findMany({ with: { parent: true }, orderBy: lines.order });
  assert.deepStrictEqual(nested.map((line) => line.parent), rows);
  assert.strictEqual(JSON.parse(toJson(rows[0])).id, `${rows[0].id}`);
  console.log(rows.map((row) => `${row.id} ${row.item}`).join("\n"));
  await db.$client.end();
}

main();
