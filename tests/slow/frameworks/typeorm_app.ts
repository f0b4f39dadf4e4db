import assert from "node:assert";

import { DataSource } from "typeorm";

import { Order } from "./order";

async function main(): Promise<void> {
  const source = await new DataSource({ type: "postgres", url: process.env.DATABASE_URL, entities: [Order] }).initialize();
  if (process.argv[2] === "drop") {
    await source.dropDatabase();
  } else {
    await source.synchronize();
    await source.synchronize();
    const orders = source.getRepository(Order);
    const rows = await orders.save(Array.from({ length: 2001 }, (_, n) => orders.create({ item: String(n) })));
    assert.strictEqual((await orders.findOneByOrFail({ id: rows[77].id })).item, "77");
    console.log(rows.map((row) => `${row.id} ${row.item}`).join("\n"));
  }
  await source.destroy();
}

main();
