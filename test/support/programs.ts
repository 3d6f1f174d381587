import { existsSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";

/** Programs that npm does not bring, and their packages on conda-forge. */
const PACKAGES = { node: "nodejs", pwsh: "powershell", actionlint: "actionlint", shellcheck: "shellcheck" };

/**
 * The path of a program: the machine's own if it will do, else conda-forge's, which is installed once.
 * Node is by default the oldest that the library names.
 */
export async function program(
  name: keyof typeof PACKAGES,
  version = name === "node" ? "22.13" : undefined,
): Promise<string> {
  const own = Bun.which(name);
  if (own && (!version || (await Bun.$`${own} --version`.text()).startsWith(`v${version}.`))) return own;

  const prefix = join(ROOT, ".hosts", version ? `${name}-${version}` : name);
  const wanted = version ? `${PACKAGES[name]}=${version}` : PACKAGES[name];
  if (!existsSync(join(prefix, "bin", name))) {
    if (!Bun.which("micromamba")) throw new Error(`This test needs ${wanted}, or micromamba to install it.`);
    await Bun.$`micromamba create --yes --prefix ${prefix} --channel conda-forge ${wanted}`.quiet();
  }
  return join(prefix, "bin", name);
}
