import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { CLAUDE_OFFLINE, CODEX_OFFLINE } from "../../hosts/offline.ts";
import { connect } from "../../mcp/mcp-client.ts";
import { binary, execute } from "../../support/binary.ts";
import { fetchHosts, hostCommand } from "../../support/pinned-hosts.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { added, ratio, type Row } from "../report.ts";
import { interleave, timed } from "../sampling.ts";
import { answerAtOnce, HIGH_BUDGET, MODEL, RECORDED_START, SHORT_ANSWER } from "../workload.ts";

export async function* delegation(): AsyncGenerator<Row> {
  yield await measureSecondCall();
  await fetchHosts(["claude", "codex"]);
  const server = { command: await binary(), args: ["mcp"] };
  const forClaude = ["--mcp-config", JSON.stringify({ mcpServers: { cursor: server } })];
  yield await measureStart("Claude Code", "claude", ["-p", "Hello"], forClaude);
  const forCodex = Object.entries({ ...server, required: true }).flatMap(([key, value]) => [
    "-c",
    `mcp_servers.cursor.${key}=${JSON.stringify(value)}`,
  ]);
  const exec = ["exec", "--skip-git-repo-check", ...CODEX_OFFLINE, "Hello"];
  yield await measureStart("Codex", "codex", exec, forCodex);
}

/** One sample is enough, since the stand-in's fixed delays are nearly all of it. */
async function measureSecondCall(): Promise<Row> {
  await using cli = standIn({ quirks: RECORDED_START, model: answerAtOnce });
  await using host = await connect(cli);
  const [first, { task }] = await timed(() => host.call("delegate", { prompt: "Begin", model: MODEL }));
  const [second, next] = await timed(() => host.call("delegate", { prompt: "Go on", session: task!.session }));
  assert.deepEqual([task?.answer, next.task?.answer], [SHORT_ANSWER, SHORT_ANSWER]);
  assert.equal(cli.turns[1]!.sessionId, cli.turns[0]!.sessionId);
  return ratio("A session's second `delegate` vs its first", second, first);
}

/** The time until the host's first prompt reaches its model, with the server and without. */
async function measureStart(title: string, name: "claude" | "codex", args: string[], server: string[]): Promise<Row> {
  let prompted = 0;
  await using cli = standIn({ model: (turn) => ((prompted = performance.now()), answerAtOnce(turn)) });
  const folder = join(cli.root, "host");
  mkdirSync(folder);
  symlinkSync(hostCommand(name)[0]!, join(folder, name));
  const env = { ...cli.env, ...CLAUDE_OFFLINE.env, ...HIGH_BUDGET, PATH: `${folder}:${cli.env.PATH}` };

  const start = (more: string[]) => async (): Promise<number> => {
    const argv = [await binary(), "run", name, "--", ...args, ...more];
    const began = performance.now();
    const { exitCode, stderr } = await execute(argv, { env, cwd: cli.workspace });
    assert.equal(exitCode, 0, stderr);
    const hasServer = cli.turns.at(-1)!.tools.some((tool) => tool.name === "mcp__cursor__delegate");
    assert.equal(hasServer, more.length > 0);
    return prompted - began;
  };
  const { ours, bare } = await interleave({ ours: start(server), bare: start([]) }, { samples: 5, warmUp: 1 });
  return added(`Added to ${title}'s start`, ours, bare);
}
