// bun examples/quick-start.ts [--cwd DIR] "Summarize this repository"
import { parseArgs } from "node:util";
import { CursorAgent, CursorxError } from "cursorx";

const { values, positionals } = parseArgs({ options: { cwd: { type: "string" } }, allowPositionals: true });

try {
  await using agent = new CursorAgent({ cwd: values.cwd, readOnly: true });
  const result = await agent.prompt(positionals.join(" ") || "Summarize this repository");
  for (const round of result.completedToolRounds) console.error(round.name, round.arguments, round.status);
  console.log(result.text);
} catch (error) {
  if (!(error instanceof CursorxError)) throw error;
  console.error(error.describe());
  process.exitCode = 1;
}
