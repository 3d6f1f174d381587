import { printable } from "../core/printable.ts";
import { HOST_NAMES, hostFilePath, uninstallHost } from "../setup/host-files.ts";
import { ALL_HOSTS, LOCAL_FLAG, namedHosts } from "./host-choice.ts";
import { defineCommand } from "./shared/command.ts";

export default defineCommand({
  flags: LOCAL_FLAG,
  operands: { name: "hosts", description: "pi, opencode or both (default: both)", complete: () => ALL_HOSTS },
  async run({ flags, operands, env }) {
    const hosts = operands.length > 0 ? namedHosts(operands) : ALL_HOSTS;
    for (const host of hosts) {
      const path = hostFilePath(host, env, flags.local ? process.cwd() : undefined);
      const outcome = (await uninstallHost(host, path)) ? "removed" : "nothing installed at";
      console.log(printable(`${HOST_NAMES[host]}: ${outcome} ${path}`));
    }
    return 0;
  },
});
