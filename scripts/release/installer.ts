import { join } from "node:path";
import { ROOT } from "../compile.ts";

/** Each installer, with the way that its language writes a quote inside quotes. */
const QUOTES = { "install.sh": String.raw`'\''`, "install.ps1": "''" };

export type Installer = keyof typeof QUOTES;
export const INSTALLERS = Object.keys(QUOTES) as Installer[];

/** The text of an installer for a release that is published at `url`, from which it then installs by default. */
export async function installerText(name: Installer, url = ""): Promise<string> {
  const script = await Bun.file(join(ROOT, "scripts", name)).text();
  return script.replace("published_at=''", () => `published_at='${url.replaceAll("'", () => QUOTES[name])}'`);
}
