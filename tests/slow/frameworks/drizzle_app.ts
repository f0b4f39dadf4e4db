import assert from "node:assert";

import { eq } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";

import { orders } from "./schema";

async function main(): Promise<void> {
  const db = drizzle(process.env.DATABASE_URL!);
  const many = Array.from({ length: 2000 }, (_, n) => ({ item: String(n) }));
  const rows = [
    ...(await db.insert(orders).values({ item: "one" }).returning()),
    ...(await db.insert(orders).values(many).returning()),
  ];
  assert.deepStrictEqual(await db.select().from(orders).where(eq(orders.id, rows[77].id)), [rows[77]]);
  console.log(rows.map((row) => `${row.id} ${row.item}`).join("\n"));
  await db.$client.end();
}

main();
