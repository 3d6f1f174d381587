import type { AccountCommand } from "../protocol.ts";
import type { Connection } from "./connection.ts";
import type { Pi } from "./pi-api.ts";

const COMMANDS: [AccountCommand, string][] = [
  ["login", "Sign in to Cursor"],
  ["status", "Show the Cursor CLI and who is signed in"],
  ["logout", "Sign out of Cursor"],
];

export function addCommands(pi: Pi, connection: Connection, onAccountChange: () => void): void {
  async function run(type: AccountCommand): Promise<void> {
    const closing = await connection.request({ type });
    if (!connection.context) return;
    if (closing.type === "error") return connection.tell(closing.message, "error");
    if (type === "status") return;
    // A running Cursor keeps the login that it started with.
    connection.shim.stop();
    onAccountChange();
  }

  for (const [type, description] of COMMANDS) {
    pi.registerCommand(`cursor-${type}`, {
      description,
      async handler(_args, context) {
        connection.context = context;
        const finished = run(type);
        // Pi takes no input while a command runs, and a login waits for as long as the user takes.
        if (type !== "login" || !context.hasUI) await finished;
      },
    });
  }
}
