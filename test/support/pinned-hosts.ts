import { join } from "node:path";

const platform = `${process.platform}-${process.arch}`;
const processor = process.arch === "arm64" ? "aarch64" : "x86_64";
const triple = `${processor}-${process.platform === "darwin" ? "apple-darwin" : "unknown-linux-musl"}`;

/** The real hosts under test: the package to fetch, and its program inside `node_modules`. */
export const HOSTS = {
  "pi-1.11": {
    spec: "@earendil-works/pi-coding-agent@1.11.0",
    program: "@earendil-works/pi-coding-agent/dist/bundle/cli.js",
  },
  "pi-1.10": {
    spec: "@earendil-works/pi-coding-agent@1.10.0",
    program: "@earendil-works/pi-coding-agent/dist/bundle/cli.js",
  },
  "pi-0.73": {
    spec: "@mariozechner/pi-coding-agent@0.73.1",
    program: "@mariozechner/pi-coding-agent/dist/cli.js",
  },
  "pi-0.53": {
    spec: "@mariozechner/pi-coding-agent@0.53.0",
    program: "@mariozechner/pi-coding-agent/dist/cli.js",
  },
  "opencode-2": {
    spec: `@opencode/cli-${platform}@2.2.5`,
    program: `@opencode/cli-${platform}/bin/opencode`,
  },
  "opencode-1": {
    spec: `opencode-${platform}@1.19.5`,
    program: `opencode-${platform}/bin/opencode`,
  },
  codex: {
    spec: "@openai/codex@0.177.3",
    program: `@openai/codex-${platform}/vendor/${triple}/bin/codex`,
  },
  claude: {
    spec: `@anthropic-ai/claude-code-${platform}@2.1.358`,
    program: `@anthropic-ai/claude-code-${platform}/claude`,
  },
};

export type HostName = keyof typeof HOSTS;

export function hostFolder(name: string): string {
  return join(import.meta.dir, "../../.hosts", name);
}

/** The argv that starts a host. Pi runs under Bun, since 1.10 needs a newer Node than CI may have. */
export function hostCommand(name: HostName): string[] {
  const program = join(hostFolder(name), "node_modules", HOSTS[name].program);
  return program.endsWith(".js") ? [process.execPath, program] : [program];
}
