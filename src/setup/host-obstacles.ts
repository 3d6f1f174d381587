/** What another Cursor bridge has left in a host's files. cursorx edits none of them, so it says what to change. */
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { MAX_CONFIG_BYTES, parseConfig } from "../core/config-file.ts";
import { readRegularFile } from "../core/files.ts";
import { type Env, expandHome } from "../core/folders.ts";
import { piFolder } from "../core/installation.ts";
import { printable } from "../core/printable.ts";
import { objectOrEmpty } from "../wire/json.ts";
import { type Host, openCodeConfigFolder } from "./host-files.ts";

/** The packages that register Pi's provider `cursor` too, as in `npm:@scope/pi-cursor-provider@1`. */
const PI_RIVAL = /(?:^|[\\/:])pi-cursor(?:-(?:provider|sdk|agent|oauth))?(?:$|[@#\\/.])/;
const REGISTERS_CURSOR = /registerProvider\(\s*["'`]cursor["'`]/;

/** open-cursor's provider. Beside ours it lists every model twice, and its plugin registers tools of its own. */
const OLD_PROVIDER = "cursor-acp";
const OLD_PLUGIN = /(?:^|[\\/])(?:open-cursor|cursor-acp)(?:$|[@\\/.])/;
const OLD_FRONT_MATTER = /^model:\s*["']?cursor-acp\//m;
const NEW_MODEL = "use an id from `opencode models`";

/** One sentence for each obstacle, the user's or the project's, with its cure. */
export async function hostObstacles(host: Host, env: Env, project: string): Promise<string[]> {
  const found = await Promise.all(host === "pi" ? inPi(env, project) : inOpenCode(env, project));
  return [...new Set(found.flat())].map(printable);
}

function inPi(env: Env, project: string): Promise<string[]>[] {
  const own = piFolder(env);
  const local = join(project, ".pi");
  return [
    inPiSettings(join(own, "settings.json"), "pi remove", env),
    inPiSettings(join(local, "settings.json"), "pi remove -l", env),
    ...joinPaths([own, local], ["extensions"]).map((folder) => inEntries(folder, asPiExtension)),
    inPiCredentials(join(own, "auth.json")),
  ];
}

async function inPiSettings(path: string, remove: string, env: Env): Promise<string[]> {
  const settings = parseHostConfig(await readHostFile(path));
  const found: string[] = [];
  for (const key of ["packages", "extensions"]) {
    // An empty list of a package's extensions switches them off, and so does a minus or an exclamation mark.
    const loaded = [settings[key]].flat().filter((entry) => !isDeepStrictEqual(objectOrEmpty(entry).extensions, []));
    for (const name of readNames(loaded).filter((entry) => !/^[-!]/.test(entry))) {
      if (!PI_RIVAL.test(name) && !(await isRival(resolve(dirname(path), expandHome(name, env))))) continue;
      const cure = key === "packages" ? `run \`${remove} ${name}\`, or remove it` : "remove it";
      found.push(`${name} also provides \`cursor\`, and can serve its turns: ${cure} from "${key}" in ${path}.`);
    }
  }
  return found;
}

async function asPiExtension(path: string, name: string): Promise<string | undefined> {
  if (!PI_RIVAL.test(name) && !(await isRival(path))) return undefined;
  return `Another extension also provides \`cursor\`, and can serve its turns: move ${path} away.`;
}

/** Tells by its code or its manifest, whatever the user has called the file or folder. */
async function isRival(path: string): Promise<boolean> {
  const scripts = /\.[jt]s$/.test(path) ? [path] : joinPaths([path], ["index.ts", "index.js"]);
  const code = await Promise.all(scripts.map(readHostFile));
  const { name } = parseHostConfig(await readHostFile(join(path, "package.json")));
  return code.some((text) => REGISTERS_CURSOR.test(text)) || PI_RIVAL.test(String(name));
}

/** A stored credential owns its provider, and Pi can use one of this type only through the extension that made it. */
async function inPiCredentials(path: string): Promise<string[]> {
  if (objectOrEmpty(parseHostConfig(await readHostFile(path)).cursor).type !== "oauth") return [];
  return [
    `Another extension's login makes Pi say "No API key found for cursor": remove the "cursor" entry from ${path}.`,
  ];
}

function inOpenCode(env: Env, project: string): Promise<string[]>[] {
  const projects = upToRepository(project);
  const folders = [openCodeConfigFolder(env), ...joinPaths(projects, [".opencode"])];
  const configs = joinPaths([...folders, ...projects], ["opencode.json", "opencode.jsonc", "config.json"]);
  if (env.OPENCODE_CONFIG) configs.push(resolve(env.OPENCODE_CONFIG));
  const definitions = joinPaths(folders, ["agent", "agents", "command", "commands", "mode", "modes"]);
  return [
    ...configs.map(async (path) => inOpenCodeConfig(await readHostFile(path), path)),
    Promise.resolve(inOpenCodeConfig(env.OPENCODE_CONFIG_CONTENT ?? "", "OPENCODE_CONFIG_CONTENT")),
    ...joinPaths(folders, ["plugin", "plugins"]).map((folder) => inEntries(folder, asOpenCodePlugin)),
    ...definitions.map((folder) => inEntries(folder, asOpenCodeDefinition)),
  ];
}

/** OpenCode also reads the settings of the folders above the one that it starts in. */
function upToRepository(folder: string): string[] {
  const top = dirname(folder) === folder || existsSync(join(folder, ".git"));
  return top ? [folder] : [folder, ...upToRepository(dirname(folder))];
}

function inOpenCodeConfig(text: string, place: string): string[] {
  return Object.entries(parseHostConfig(text)).flatMap(([key, value]) => {
    if (key === "plugin" || key === "plugins") {
      return readNames(value)
        .filter((name) => OLD_PLUGIN.test(name))
        .map((name) => `open-cursor is still loaded: remove ${JSON.stringify(name)} from "${key}" in ${place}.`);
    }
    if (key === "provider" || key === "providers") {
      const sentence = `open-cursor's models are still listed: remove "${OLD_PROVIDER}" from "${key}" in ${place}.`;
      return OLD_PROVIDER in objectOrEmpty(value) ? [sentence] : [];
    }
    if (key === "disabled_providers") return [];
    const cure = key === "enabled_providers" ? 'put "cursor" in its place' : NEW_MODEL;
    return keysNamingOldProvider(value, key).map(
      (path) => `"${path}" in ${place} still names open-cursor's provider, ${OLD_PROVIDER}: ${cure}.`,
    );
  });
}

/** Such as `agent.plan.model`. */
function keysNamingOldProvider(value: unknown, path: string): string[] {
  if (typeof value === "string") return value.split("/", 1)[0] === OLD_PROVIDER ? [path] : [];
  if (Array.isArray(value)) return value.flatMap((item) => keysNamingOldProvider(item, path));
  return Object.entries(objectOrEmpty(value)).flatMap(([key, inner]) => keysNamingOldProvider(inner, `${path}.${key}`));
}

/** Its installer makes a link, which may dangle by now. */
async function asOpenCodePlugin(path: string, name: string): Promise<string | undefined> {
  return OLD_PLUGIN.test(name) ? `open-cursor's plugin is still there: delete ${path}.` : undefined;
}

async function asOpenCodeDefinition(path: string, name: string): Promise<string | undefined> {
  if (!name.endsWith(".md") || !OLD_FRONT_MATTER.test(await readHostFile(path))) return undefined;
  return `"model" in ${path} still names open-cursor's provider, ${OLD_PROVIDER}: ${NEW_MODEL}.`;
}

function joinPaths(folders: string[], names: string[]): string[] {
  return folders.flatMap((folder) => names.map((name) => join(folder, name)));
}

async function inEntries(
  folder: string,
  judge: (path: string, name: string) => Promise<string | undefined>,
): Promise<string[]> {
  const names = await readdir(folder).catch(() => []);
  const found = await Promise.all(names.map((name) => judge(join(folder, name), name)));
  return found.filter((sentence) => sentence !== undefined);
}

/** These files are the host's, and so is any complaint about them: one that cannot be read counts as empty. */
function readHostFile(path: string): Promise<string> {
  return readRegularFile(path, MAX_CONFIG_BYTES).then(
    (bytes) => new TextDecoder().decode(bytes),
    () => "",
  );
}

function parseHostConfig(text: string): Record<string, unknown> {
  try {
    return objectOrEmpty(parseConfig(text));
  } catch {
    // The host reports it.
    return {};
  }
}

/** An entry is a name, `[name, options]`, `{ package }` or `{ source }`. */
function readNames(list: unknown): string[] {
  return [list].flat().flatMap((entry: unknown) => {
    const name: unknown = Array.isArray(entry)
      ? entry[0]
      : (objectOrEmpty(entry).package ?? objectOrEmpty(entry).source ?? entry);
    return typeof name === "string" ? [name] : [];
  });
}
