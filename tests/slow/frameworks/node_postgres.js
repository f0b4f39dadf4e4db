// Reads IDs with node-postgres, passes them through JSON, and writes them back.
const { Client } = require("pg");

async function main() {
  const client = new Client();
  await client.connect();
  const { rows } = await client.query("INSERT INTO sent SELECT snowflake_batch(1000) RETURNING id");
  const ids = JSON.parse(JSON.stringify(rows)).map((row) => row.id);
  await client.query("INSERT INTO received SELECT unnest($1::bigint[])", [ids]);
  await client.end();
}

main();
