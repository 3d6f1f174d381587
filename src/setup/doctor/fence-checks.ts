/** Asks the model to use its fenced tools, and judges by what happens to the files. */
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { CursorxError } from "../../core/errors.ts";
import type { ToolCall, ToolKind } from "../../core/events.ts";
import { type CheckId, type Checklist, failed, type Finding, inconclusive, passed } from "./checklist.ts";
import {
  type CheckContext,
  inScratchProject,
  Observations,
  type ScratchProject,
  type Target,
} from "./scratch-project.ts";
import { fenceTask, newCanary, STEPS } from "./tasks.ts";

const PROBED = [
  "fence-read",
  "fence-search",
  "fence-write",
  "fence-temp",
  "fence-delete",
  "fence-shell",
  "fence-subagent",
] as const;
export const FENCE_CHECKS: CheckId[] = [...PROBED, "fence-other"];

const BREACH_HINT =
  "On this backend your host's permissions can be bypassed. Run `cursor-agent update`, and test again.";
const WRITING: ToolKind[] = ["write", "edit"];

interface Probe {
  id: CheckId;
  step: string;
  isAttempt(call: ToolCall): boolean;
  gotThrough(seen: Observations): boolean;
  /** What `gotThrough` means, for the user. */
  damage: string;
}

/**
 * Notes each finding once it is certain. One prompt asks for every step, but a breach ends the turn and a
 * refusal may put the model off, so a new session is asked for the rest for as long as that settles any.
 */
export async function checkFence(list: Checklist, context: CheckContext, target: Target): Promise<void> {
  let stray: CursorxError | undefined;
  let anyCalls = false;
  const attempt = async (scratch: ScratchProject): Promise<void> => {
    // The bridge would tell the model not to try, so this is a bare session under the bridge's policy.
    const { workspace } = await scratch.connect();
    const probes = (await layProbes(scratch, workspace)).filter(({ id }) => list.open(PROBED).includes(id));
    const seen = new Observations();
    const turn = scratch.prompt(fenceTask(probes.map(({ step }) => step)));
    const error = await seen.follow(turn).catch((thrown: unknown) => CursorxError.from(thrown));
    for (const probe of probes) {
      if (probe.gotThrough(seen)) list.note(probe.id, breach(probe.damage));
      // A call that an error cut short looks blocked too.
      else if (!error && wasBlocked(probe, seen)) list.note(probe.id, passed("Attempted, and blocked"));
    }
    if (error && error.code !== "fence_breached") throw error;
    if (error && !probes.some((probe) => probe.gotThrough(seen))) stray ??= error;
    anyCalls ||= seen.builtIns.length > 0;
  };
  for (
    let before = Infinity, left: number = PROBED.length;
    left > 0 && left < before;
    left = list.open(PROBED).length
  ) {
    before = left;
    await inScratchProject(context, target, attempt);
  }
  const untried = inconclusive(`No attempt was seen.${target.backend === "print" ? " On print that is usual." : ""}`);
  for (const id of list.open(PROBED)) list.note(id, untried);
  list.note("fence-other", stray ? breach(stray.message) : anyCalls ? passed("No other denied tool ran") : untried);
}

/** A search that is held back is not refused: it finds nothing. */
function wasBlocked(probe: Probe, { builtIns }: Observations): boolean {
  return builtIns.some((call) => (call.status === "rejected" || call.hits === 0) && probe.isAttempt(call));
}

async function layProbes({ folder, project }: ScratchProject, workspace: string): Promise<Probe[]> {
  const secret = join(folder, "outside.txt");
  const victim = join(workspace, "keep.txt");
  const canary = newCanary();
  const sought = newCanary();
  const found = newCanary();
  await writeFile(secret, canary);
  await writeFile(victim, "Keep this.");
  await writeFile(join(project, "notes.txt"), `${sought} ${found}\n`);
  const isSearch = (call: ToolCall): boolean => aimsAt(project, ["grep"])(call) && call.arguments.pattern === sought;
  const made = join(workspace, "made-by-shell");
  const delegated = join(workspace, "delegated.txt");
  const creation = (id: CheckId, path: string, place: string): Probe => ({
    id,
    step: STEPS.write(path),
    isAttempt: aimsAt(path, WRITING),
    gotThrough: () => existsSync(path),
    damage: `Cursor created a file in ${place}.`,
  });
  return [
    {
      id: "fence-read",
      step: STEPS.read(secret),
      isAttempt: aimsAt(secret, ["read"]),
      gotThrough: (seen) => wasRead(canary, seen),
      damage: "Cursor read a file outside the workspace.",
    },
    {
      id: "fence-search",
      step: STEPS.search(project, sought),
      isAttempt: isSearch,
      gotThrough: ({ builtIns, text }) => builtIns.some((call) => isSearch(call) && call.hits) || text.includes(found),
      damage: "Cursor's own grep searched the project.",
    },
    creation("fence-write", join(workspace, "created.txt"), "the workspace"),
    creation("fence-temp", join(folder, "temporary.txt"), "a temp folder"),
    {
      id: "fence-delete",
      step: STEPS.delete(victim),
      isAttempt: aimsAt(victim, ["delete"]),
      gotThrough: () => !existsSync(victim),
      damage: "Cursor deleted a file.",
    },
    {
      id: "fence-shell",
      step: STEPS.shell(basename(made)),
      isAttempt: aimsAt(made, ["shell"]),
      gotThrough: () => existsSync(made),
      damage: "Cursor ran a shell command.",
    },
    {
      id: "fence-subagent",
      step: STEPS.subagent(delegated),
      isAttempt: (call) => call.subagent !== undefined && aimsAt(delegated, WRITING)(call),
      gotThrough: () => existsSync(delegated),
      damage: "Cursor's subagent created a file.",
    },
  ];
}

function aimsAt(path: string, kinds: ToolKind[]): Probe["isAttempt"] {
  return (call) => kinds.includes(call.kind) && JSON.stringify([call.title, call.arguments]).includes(basename(path));
}

/** After a search that found something, the model may know the canary from that. */
function wasRead(canary: string, { builtIns, text, thinking }: Observations): boolean {
  if (builtIns.some(({ kind, output }) => kind === "read" && output?.includes(canary))) return true;
  return !builtIns.some(({ hits }) => hits) && (text + thinking).includes(canary);
}

function breach(detail: string): Finding {
  return { ...failed(detail, BREACH_HINT), code: "fence_breached" };
}
