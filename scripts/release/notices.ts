import { cp } from "node:fs/promises";
import { join } from "node:path";
import { dependencies, devDependencies } from "../../package.json";
import { ROOT } from "../compile.ts";

interface Manifest {
  version: string;
  dependencies?: Record<string, string>;
}

const MODULES = join(ROOT, "node_modules");
const LICENSE_FILES = new Bun.Glob("**/*{LICENSE,LICENCE,NOTICE,license}*");

const INTRODUCTION = `# Third-party notices

The cursorx executable holds the Bun ${devDependencies.bun} runtime and the packages below, each under its own licence.

Bun links JavaScriptCore and TinyCC statically. They are under the GNU Lesser General Public License, whose text is in
\`licenses/\` with that of the Apache License. To use cursorx with your own build of them, relink Bun as its notice
describes, and run cursorx's source with that Bun. The source is the \`.tgz\` package of the same release.`;

/** Writes into `folder` our licence, and those of everything that the executable holds. */
export async function writeNotices(folder: string): Promise<void> {
  const packages = await Promise.all((await bundledPackages()).map(packageNotice));
  await Bun.write(
    join(folder, "THIRD-PARTY-NOTICES.md"),
    `${[INTRODUCTION, ...packages, await bunNotice()].join("\n\n")}\n`,
  );
  await cp(join(ROOT, "LICENSE"), join(folder, "LICENSE"));
  await cp(join(import.meta.dir, "licenses"), join(folder, "licenses"), { recursive: true });
}

/** The name and version of each dependency, and of theirs in turn. */
async function bundledPackages(): Promise<[string, string][]> {
  const names = new Set(Object.keys(dependencies));
  const packages: [string, string][] = [];
  for (const name of names) {
    const manifest = (await Bun.file(join(MODULES, name, "package.json")).json()) as Manifest;
    packages.push([name, manifest.version]);
    for (const needed of Object.keys(manifest.dependencies ?? {})) names.add(needed);
  }
  return packages;
}

/** Takes every licence file in the package, since some cover code that it has bundled in turn. */
async function packageNotice([name, version]: [string, string]): Promise<string> {
  const files = [...LICENSE_FILES.scanSync({ cwd: join(MODULES, name), absolute: true })].sort();
  if (files.length === 0) throw new Error(`${name} has no licence file to put in the archives.`);
  const texts = await Promise.all(files.map((file) => Bun.file(file).text()));
  return [`# ${name} ${version}`, ...texts.map((text) => text.trim())].join("\n\n");
}

/** Bun's own packages carry no licence file. Its notice comes with the documentation in `bun-types`. */
async function bunNotice(): Promise<string> {
  const page = await Bun.file(join(MODULES, "bun-types/docs/project/license.mdx")).text();
  const source = `From the documentation of Bun ${devDependencies["bun-types"]}.`;
  return ["# Bun", source, page.replace(/^---[^]*?---/, "").trim()].join("\n\n");
}
