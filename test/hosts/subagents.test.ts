/** Real hosts with more subagents than Cursor processes. */
import { expect, test } from "bun:test";
import { openCode } from "../support/opencode-host.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { launched } from "./launched-host.ts";
import { CLAUDE_OFFLINE, CODEX_OFFLINE } from "./offline.ts";

const isParent = ({ context }) => JSON.stringify(context).includes("#parent");
const finished = ({ context }) => new Set(JSON.stringify(context).match(/#done-\d/g)).size;
const childNumber = ({ context }) => /#child-(\d)/.exec(JSON.stringify(context))[1];

/** The model of subagents that each run three commands by `work`, over however many prompts. */
function subagents(work) {
  const rounds = Array(10).fill(0);
  return async (turn) => {
    const number = childNumber(turn);
    while (rounds[number]++ < 3) await work(turn);
    await turn.say(`#done-${number}`);
  };
}

/** Those, and a parent that starts `count` of them at once by `delegate`. */
function family(count, delegate, work) {
  const tasks = Array.from({ length: count }, (_, index) => `Work #child-${index}`);
  const child = subagents(work);
  return async (turn) => {
    if (!isParent(turn)) return child(turn);
    await Promise.all(tasks.splice(0).map((task) => delegate(turn, task)));
    await turn.say(`${finished(turn)} are back.`);
  };
}

async function promptsOfClaude(count, env, work = (turn) => turn.mcp("Bash", { command: "sleep 2" })) {
  const delegate = (turn, prompt) =>
    turn.mcp("Agent", { description: "Work", prompt, subagent_type: "general-purpose" });
  const model = family(count, delegate, work);
  const searcher = (turn) => turn.search("heron").then(() => turn.say("Found."));
  await using box = launched(CLAUDE_OFFLINE, {
    model: (turn) => (turn.tools.length > 0 ? model(turn) : searcher(turn)),
  });
  Object.assign(box.cli.env, env);

  expect((await box.run(["-p", "Delegate #parent", "--allowedTools", "Bash,Agent,WebSearch"])).stdout).toContain(
    `${count} are back.`,
  );
  const children = box.cli.turns.filter((turn) => turn.tools.length > 0 && !isParent(turn)).length;
  return { all: box.cli.turns.length, children };
}

test("eight subagents of Claude Code cost one prompt each, with the default settings as with room for all", async () => {
  const [crowded, roomy] = [await promptsOfClaude(8, {}), await promptsOfClaude(8, { CURSORX_MAX_AGENTS: "12" })];

  expect([crowded.children, roomy.children]).toEqual([8, 8]);
});

test("subagents of Claude Code keep their processes while their web searches need one too", async () => {
  const search = (turn) => turn.mcp("WebSearch", { query: "heron" });
  expect(await promptsOfClaude(4, { CURSORX_MAX_AGENTS: "4" }, search)).toMatchObject({ children: 4 });
});

test("Claude Code and its subagents share one process", async () => {
  expect(await promptsOfClaude(2, { CURSORX_MAX_AGENTS: "1" })).toMatchObject({ children: 2 });
});

test.each([
  ["v1", "multi_agent_v1", []],
  ["v2", "collaboration", ["--enable", "multi_agent_v2"]],
])("Codex and its %s subagents share one process", async (version, namespace, flags) => {
  const unspawned = ["Work #child-0", "Work #child-1"];
  let spawned = 0;
  // The parent keeps its process while it spawns. It loses it once it waits, and then goes on in a new prompt.
  const parent = async (turn) => {
    for (let message; (message = unspawned.shift());) {
      const more = version === "v2" && { task_name: `child_${unspawned.length}`, fork_turns: "none" };
      // The command gives the child time to ask for the process.
      const [{ text }] = await Promise.all([
        turn.mcp(`${namespace}__spawn_agent`, { message, ...more }),
        turn.mcp("exec_command", { cmd: "sleep 0.5" }),
      ]);
      if (/agent_id|task_name/.test(text)) spawned++;
    }
    while (finished(turn) < spawned) {
      const ids = new Set(JSON.stringify(turn.context).match(/(?<=agent_id\W+)[\da-f-]{36}/g));
      await turn.mcp(`${namespace}__wait_agent`, version === "v1" ? { targets: [[...ids][finished(turn)]] } : {});
    }
    await turn.say(`${spawned} are back.`);
  };
  const child = subagents((turn) => turn.mcp("exec_command", { cmd: "true" }));
  await using box = launched({ name: "codex" }, { model: (turn) => (isParent(turn) ? parent(turn) : child(turn)) });
  box.cli.env.CURSORX_MAX_AGENTS = "1";
  const { stdout } = await box.run([...CODEX_OFFLINE, ...flags, "exec", "--skip-git-repo-check", "Delegate #parent"]);

  expect(stdout).toContain("2 are back.");
  expect(box.cli.turns.filter((turn) => !isParent(turn))).toHaveLength(2);
});

test.each([
  [1, "task", "subagent_type", "bash"],
  [2, "subagent", "agent", "shell"],
])("OpenCode %d and its subagents share one process", async (major, tool, agent, shell) => {
  const delegate = (turn, prompt) => turn.mcp(tool, { [agent]: "general", description: "Work", prompt });
  await using cli = standIn({ model: family(2, delegate, (turn) => turn.mcp(shell, { command: "true" })) });
  await using host = await openCode(major, cli, { env: { CURSORX_MAX_AGENTS: "1" } });

  expect(await host.run("Delegate #parent")).toMatchObject({ text: "2 are back.", errors: [] });
  expect(cli.turns.filter((turn) => !isParent(turn))).toHaveLength(2);
});
