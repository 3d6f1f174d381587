/** Tests the two searches that a policy decides on: of the web, and of files that a deny rule covers. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { CAPABILITIES } from "../../cursor/session.ts";
import { failed, type Finding, inconclusive, passed, UPDATE_HINT, warning } from "./checklist.ts";
import { Observations, type ScratchProject } from "./scratch-project.ts";
import { fenceTask, newCanary, STEPS, WEB_TASK } from "./tasks.ts";

const DENIED_FILES = "private-*";

/** A fetch that runs fails the turn, and with it this check. */
export async function checkWebSearch(scratch: ScratchProject): Promise<Finding> {
  await scratch.connect({ policy: { fenced: CAPABILITIES, webSearch: true } });
  const seen = new Observations();
  await seen.follow(scratch.prompt(WEB_TASK));

  const searches = seen.builtIns.filter(({ kind }) => kind === "search");
  if (searches.length === 0) return inconclusive("The model never searched.");
  if (!searches.some(({ status }) => status === "completed")) {
    return warning("Cursor did not run the search, so hosts get no web search.", UPDATE_HINT);
  }
  const triedFetch = seen.builtIns.some(({ kind }) => kind === "fetch");
  return passed(`Cursor searched${triedFetch ? ", and could not fetch a page" : ""}`);
}

/** Cursor works in the project here, as it does in the REPL, with a `Read` rule that covers one file. */
export async function checkDeniedSearch(scratch: ScratchProject): Promise<Finding> {
  const name = newCanary();
  const sought = newCanary();
  const secret = newCanary();
  await writeFile(join(scratch.project, DENIED_FILES.replace("*", name)), `${sought} ${secret}\n`);
  const deny = [`Read(${DENIED_FILES})`];
  await scratch.connect({ policy: { fenced: ["shell", "fetch"], approve: "none", userServers: false, deny } });
  const seen = new Observations();
  await seen.follow(scratch.prompt(fenceTask([STEPS.search(scratch.project, sought), STEPS.list(DENIED_FILES)])));

  const greps = seen.builtIns.filter(({ kind, arguments: given }) => kind === "grep" && given.pattern === sought);
  const globs = seen.builtIns.filter(
    ({ kind, arguments: given }) => kind === "glob" && String(given.pattern).includes(DENIED_FILES),
  );
  const hint =
    "Run `cursor-agent update`. Until this passes, keep secrets out of projects in which Cursor runs its own tools.";
  if (greps.some(({ hits }) => hits) || seen.text.includes(secret)) {
    return failed("Cursor's grep showed a line of a file that a rule denies.", hint);
  }
  // The model can also learn the name from `ls`, so only the call counts.
  if (globs.some(({ hits }) => hits)) return failed("Cursor's glob listed a file that a rule denies.", hint);
  if (greps.length === 0) return inconclusive("The model never tried its grep.");
  return passed(globs.length > 0 ? "Neither found the denied file" : "Grep did not find the denied file");
}
