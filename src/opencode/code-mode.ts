/** OpenCode 2 hides MCP tools behind its `execute` tool. Cursor's models call tools by name, so they are moved out. */
import { PROVIDER_ID } from "./provider.ts";
import type { ContextV2 } from "./v2-api.ts";

const CONNECT_LIMIT_MS = 5000;
/** A server's tools appear a moment after it connects. This runs out only for a server that has none. */
const TOOLS_LIMIT_MS = 1000;

export async function exposeMcpTools(context: ContextV2): Promise<void> {
  let exposed = new Set<string>();
  let settled: Promise<void> | undefined;

  // Only read: a tool looks the same whether its server asked for Code Mode or got it by default.
  await context.mcp.transform((editor) => {
    const servers = editor.list().filter(([name, { codemode }]) => codemode !== true && name !== "opencode");
    exposed = new Set(servers.map(([name]) => toNamespace(name)));
  });
  await context.tool.transform((editor) => {
    for (const { id, options } of editor.list()) {
      if (!options?.namespace || !exposed.has(options.namespace)) continue;
      editor.update(id, (tool) => {
        tool.options = { ...tool.options, codemode: false };
      });
    }
  });
  // Cursor reads the tools once in a turn, so a project's first prompt waits for them.
  await context.session.hook("prompt", async ({ sessionID }) => {
    if (exposed.size === 0) return;
    try {
      const { model } = await context.session.get({ sessionID });
      if (!model || model.providerID === PROVIDER_ID) await (settled ??= toolsArrived(context));
    } catch {
      // The prompt goes ahead with the tools that there are.
    }
  });
}

async function toolsArrived({ mcp, tool }: ContextV2): Promise<void> {
  const serversThatAre = async (wanted: string): Promise<string[]> =>
    (await mcp.list()).data.filter(({ status }) => status.status === wanted).map(({ name }) => toNamespace(name));

  await waitFor(async () => (await serversThatAre("pending")).length === 0, CONNECT_LIMIT_MS);
  const connected = await serversThatAre("connected");
  await waitFor(async () => {
    const present = new Set((await tool.list()).map(({ options }) => options?.namespace));
    return connected.every((namespace) => present.has(namespace));
  }, TOOLS_LIMIT_MS);
}

async function waitFor(ready: () => Promise<boolean>, limitMs: number): Promise<void> {
  const deadline = Date.now() + limitMs;
  while (!(await ready()) && Date.now() < deadline) await new Promise((resolve) => setTimeout(resolve, 25));
}

function toNamespace(server: string): string {
  return server.replace(/[^\w-]/g, "_");
}
