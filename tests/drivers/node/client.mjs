// usage: node client.mjs CONNECT_STRING QUERY...
// Runs the queries in one node-oracledb session, and prints the first column of every row.

import oracledb from "oracledb";

const [connectString, ...queries] = process.argv.slice(2);
const connection = await oracledb.getConnection({ user: "app", password: "app", connectString });
for (const query of queries) {
  /** @type {oracledb.Result<string[]>} */
  const { rows = [] } = await connection.execute(query);
  for (const [value] of rows) {
    console.log(value);
  }
}
await connection.close();
