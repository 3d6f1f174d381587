/** Print mode rejects whatever it would have asked about, so every answer has to be a rule beforehand. */
import { join } from "node:path";
import { readText, writePrivate } from "../../core/files.ts";
import { parseObject } from "../../wire/json.ts";
import { matchesName, parseRule } from "../permission-rules.ts";
import type { SessionSetup } from "../session-setup.ts";
import { CAPABILITIES, type Capability, type McpServer } from "../session.ts";
import { pluginServerId } from "./plugin.ts";

const ALLOW_RULES: Record<Capability, string[]> = {
  shell: ["Shell(*)"],
  read: ["Read(**)", "Read(/**)"],
  write: ["Write(**)", "Write(/**)"],
  fetch: ["WebFetch(*)"],
};

export async function grantPermissions({ profile, options }: SessionSetup): Promise<void> {
  const { policy, mcpServers = [] } = options;
  // Under its plain name, the rule would let a server of the user's or the project's pose as the trusted one.
  const trustedServer = policy.trustedServer && pluginServerId(policy.trustedServer);
  const { permissions, approve, fenced } = await profile.prepare({ ...policy, trustedServer });
  await profile.containTrust();
  const open = approve === "all" ? CAPABILITIES.filter((capability) => !fenced.has(capability)) : [];
  const granted = approve === "all" ? [...open.flatMap((capability) => ALLOW_RULES[capability]), "Mcp(*:*)"] : [];

  const file = join(profile.folder, "cli-config.json");
  const config = {
    ...parseObject((await readText(file)) ?? ""),
    permissions: {
      allow: [...withPluginIds(permissions.allow, mcpServers), ...granted],
      deny: withPluginIds(permissions.deny, mcpServers),
    },
    autoAcceptWebSearch: open.includes("fetch"),
  };
  await writePrivate(file, JSON.stringify(config, null, 2));
}

/** A rule that names one of our servers holds under the plugin's id for it too. */
function withPluginIds(rules: string[], servers: readonly McpServer[]): string[] {
  const respelled = rules.flatMap((rule) => {
    const { tool, pattern } = parseRule(rule);
    const [, server = "", tools = ":*"] = /^([^:]*)(:.*)?$/s.exec(pattern)!;
    const named = tool === "mcp" ? servers.filter(({ name }) => matchesName(server, name)) : [];
    return named.map(({ name }) => `Mcp(${pluginServerId(name)}${tools})`);
  });
  return [...new Set([...rules, ...respelled])];
}
