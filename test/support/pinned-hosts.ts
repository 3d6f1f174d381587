/** The real programs that the tests drive. Run by itself, it fetches those that `test/hosts` needs. */
import { join } from "node:path";

const platform = `${process.platform}-${process.arch}`;
const processor = process.arch === "arm64" ? "aarch64" : "x86_64";
const triple = `${processor}-${process.platform === "darwin" ? "apple-darwin" : "unknown-linux-musl"}`;

/** The package to fetch, and its program inside `node_modules`. */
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
  copilot: { spec: `@github/copilot-${platform}@1.0.102`, program: `@github/copilot-${platform}/copilot` },
  /** An ACP client, and the benchmark's baseline for one-shots. */
  acpx: { spec: "acpx@0.19.1", program: "acpx/dist/cli.js" },
};

export type HostName = keyof typeof HOSTS;

export function hostFolder(name: string): string {
  return join(import.meta.dir, "../../.hosts", name);
}

/** The argv that starts a host. Pi runs under Bun, since Pi 1 needs a newer Node than CI may have. */
export function hostCommand(name: HostName): string[] {
  const program = join(hostFolder(name), "node_modules", HOSTS[name].program);
  return program.endsWith(".js") ? [process.execPath, program] : [program];
}

/** Installs each in a folder of its own, unless it is there. */
export async function fetchHosts(names: HostName[]): Promise<void> {
  for (const name of names) {
    const [{ spec }, folder] = [HOSTS[name], hostFolder(name)];
    const stamp = Bun.file(join(folder, "installed"));
    if ((await stamp.exists()) && (await stamp.text()) === spec) continue;

    console.error(`Fetching ${spec}`);
    await Bun.write(join(folder, "package.json"), "{}");
    await Bun.$`${process.execPath} add --exact --ignore-scripts ${spec}`.cwd(folder).quiet();
    await stamp.write(spec);
  }
}

if (import.meta.main) await fetchHosts(Object.keys(HOSTS) as HostName[]);
