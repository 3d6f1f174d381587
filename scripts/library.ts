/** Builds what the package needs beside its source: the library for Node, and its types. It prints nothing. */
import { ROOT } from "./compile.ts";

const build = (...flags: string[]): Promise<unknown> =>
  Bun.$`${process.execPath} build src/index.ts ${flags}`.cwd(ROOT).quiet();

await build("--dts", "--target=bun", "--packages=external", "--outdir=dist/types");
// jsonc-parser is bundled, since Node finds no named exports in its module.
const external = ["ajv", "ajv-formats", "valibot"].map((name) => `--external=${name}`);
await build("--target=node", "--splitting", ...external, "--outdir=dist/node");
