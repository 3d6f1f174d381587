/** What print mode checks before it sends a prompt. Each failure is text on stderr and exit code 1. */
import { existsSync, realpathSync } from "node:fs";
import { familiesOf, HEADLESS_FORBIDDEN, signInOrExit } from "../account.ts";
import { presetId, variants } from "../catalog.ts";
import { exit } from "../lifetime.ts";
import { writeJson } from "../profile.ts";
import type { Run } from "../run.ts";
import { TOOL_NAMES } from "./tool-shapes.ts";

export interface Admission {
  cwd: string;
  format: string;
  mode: string;
  model: { id: string; introduction: string };
  allowedTools: string[] | undefined;
}

export async function admit(run: Run): Promise<Admission> {
  const { flags } = run;
  const format = await choice("output-format", flags["output-format"], ["text", "json", "stream-json"], "text");
  const mode = await choice("mode", flags.mode, ["plan", "ask"], flags.plan ? "plan" : "agent");
  if (flags["stream-partial-output"] && format !== "stream-json") {
    await exit(1, "Error: --stream-partial-output requires --output-format stream-json");
  }
  if (flags.sandbox?.at(-1) === "enabled") {
    await exit(1, "Error: Sandbox mode is enabled but not available on this system.");
  }
  const workspace = flags.workspace?.at(-1) ?? ".";
  if (!existsSync(workspace)) await exit(1, `Error: Workspace directory does not exist: ${workspace}`);
  const cwd = realpathSync(workspace);
  run.profile.rules(cwd);
  await signInOrExit(run);
  if (run.quirks.forbidsHeadless) await exit(1, HEADLESS_FORBIDDEN);
  await requireTrust(run, cwd);
  return { cwd, format, mode, allowedTools: await allowedTools(run), model: await chooseModel(run) };
}

async function choice(flag: string, given: string[] | undefined, allowed: string[], unset: string): Promise<string> {
  const value = given?.at(-1);
  if (value === undefined || allowed.includes(value)) return value ?? unset;
  return exit(
    1,
    `error: option '--${flag}' argument '${value}' is invalid. Allowed choices are ${allowed.join(", ")}.`,
  );
}

async function requireTrust({ flags, profile }: Run, cwd: string): Promise<void> {
  const marker = profile.projectFile(cwd, ".workspace-trusted");
  if (flags.trust) writeJson(marker, { workspacePath: cwd });
  if (flags.force || existsSync(marker)) return;
  await exit(
    1,
    `⚠ Workspace Trust Required\n\n    ${cwd}\n\n  Pass --trust, --yolo, or -f if you trust this directory`,
  );
}

/** What an empty list does is unknown, so here it does the worst: nothing. */
async function allowedTools({ flags }: Run): Promise<string[] | undefined> {
  const names = (flags["allowed-tools"] ?? []).flatMap((list) => list.split(",")).filter(Boolean);
  const invalid = names.filter((name) => !TOOL_NAMES.includes(name)).join(", ");
  if (invalid) await exit(1, `Invalid --allowed-tools value(s): ${invalid}. Expected one of: ${TOOL_NAMES.join(", ")}`);
  return names.length > 0 ? names : undefined;
}

/** `--model` is saved as the user's default. */
async function chooseModel(run: Run): Promise<Admission["model"]> {
  const families = familiesOf(run);
  const listed = families.flatMap(variants);
  const presets = families.map((family) => ({ id: presetId(family), introduction: family.name }));
  const find = (id: string | undefined) => [...listed, ...presets].find((row) => row.id === id);
  const usual = find(run.profile.config().model?.modelId) ?? { id: "auto", introduction: "Auto" };
  const id = run.flags.model?.at(-1);
  if (id === undefined) return usual;
  const model = find(id);
  if (!model)
    return exit(1, `Cannot use this model: ${id}. Available models: ${listed.map((row) => row.id).join(", ")}`);
  run.profile.save({ model: { modelId: id } });
  return run.quirks.ignoresModelChoice ? usual : model;
}
