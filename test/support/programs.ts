import { existsSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";

/** Programs that npm does not bring, and their packages on conda-forge. Node is the oldest that the library names. */
const PACKAGES = { node: "nodejs=22.13", pwsh: "powershell", actionlint: "actionlint", shellcheck: "shellcheck" };

/** The path of a program: the machine's own if it will do, else conda-forge's, which is installed once. */
export async function program(name: keyof typeof PACKAGES): Promise<string> {
  const own = Bun.which(name);
  if (own && (name !== "node" || (await Bun.$`${own} --version`.text()).startsWith("v22.13."))) return own;

  const prefix = join(ROOT, ".hosts", name === "node" ? "node-22.13" : name);
  if (!existsSync(join(prefix, "bin", name))) {
    if (!Bun.which("micromamba")) throw new Error(`This test needs ${PACKAGES[name]}, or micromamba to install it.`);
    await Bun.$`micromamba create --yes --prefix ${prefix} --channel conda-forge ${PACKAGES[name]}`.quiet();
  }
  return join(prefix, "bin", name);
}
