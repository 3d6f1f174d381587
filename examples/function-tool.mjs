// Runs on Node 22 and on Bun: node function-tool.mjs
import { CursorAgent } from "cursorx";

const orders = new Map([[1001, { item: "Desk lamp", state: "delayed" }]]);

const agent = new CursorAgent({
  readOnly: true,
  instructions: "You work at a shop's help desk. Look orders up, and never guess.",
  tools: [
    {
      name: "lookup",
      description: "Finds an order by its number",
      schema: { type: "object", properties: { id: { type: "integer" } }, required: ["id"] },
      run({ id }) {
        if (!orders.has(id)) throw new Error(`There is no order ${id}.`);
        return orders.get(id);
      },
    },
  ],
});

const schema = { type: "object", properties: { late: { type: "boolean" } }, required: ["late"] };
const { value } = await agent.prompt("Is order 1001 late?", { schema });
console.log(`Order 1001 is ${value.late ? "late" : "on time"}.`);
