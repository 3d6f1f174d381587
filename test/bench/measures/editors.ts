import assert from "node:assert/strict";
import { RpcPeer } from "../../../src/wire/json-rpc.ts";
import { readLines } from "../../../src/wire/lines.ts";
import { binary } from "../../support/binary.ts";
import { type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { compileBaseline } from "../programs.ts";
import { hidden, rate, type Row } from "../report.ts";
import { interleave, medians, timed } from "../sampling.ts";
import { HIGH_BUDGET, MODEL, RECORDED_START } from "../workload.ts";

const TYPING_MS = 5_000;
const DELTAS = 100_000;

interface EditorThread extends AsyncDisposable {
  /** Resolves to the answer's text. */
  prompt(): Promise<string>;
}

export async function* editors(): AsyncGenerator<Row> {
  const ours = [await binary(), "acp"];
  {
    await using cli = standIn({ model: (turn) => turn.say("Hello."), quirks: RECORDED_START });
    const firstAnswer = async (argv: string[], typingMs: number): Promise<number> => {
      const [openingMs, opened] = await timed(() => openThread(argv, cli));
      await using thread = opened;
      await Bun.sleep(typingMs);
      const [answerMs, text] = await timed(() => thread.prompt());
      assert.equal(text, "Hello.");
      return openingMs + answerMs;
    };
    const time = await medians(
      {
        ours: () => firstAnswer([...ours, "--model", MODEL], TYPING_MS),
        bare: () => firstAnswer([cli.path, "acp"], 0),
      },
      { samples: 1, warmUp: 0 },
    );
    yield {
      ...hidden("An editor's first prompt vs Cursor alone", time.ours, time.bare),
      atLeast: 90,
    };
  }

  await using cli = standIn({ model: (turn) => turn.flood(DELTAS, "word ") });
  await using through = await openThread(ours, cli);
  await using relayed = await openThread([await compileBaseline("acp-relay")], cli);
  const flood = (thread: EditorThread) => async (): Promise<number> => {
    const [ms, text] = await timed(() => thread.prompt());
    assert.equal(text.length, DELTAS * "word ".length);
    return ms;
  };
  const time = await interleave(
    { ours: flood(through), relay: flood(relayed) },
    { samples: 7, warmUp: 2, settle: () => Bun.sleep(100) },
  );
  yield { ...rate("Rate of 100,000 deltas to an editor vs a bare relay", time.ours, time.relay), atLeast: 70 };
}

/** Starts an agent and opens a thread in it, as an editor does. */
async function openThread(argv: string[], { env, workspace: cwd }: StandIn): Promise<EditorThread> {
  const child = Bun.spawn(argv, { env: { ...env, ...HIGH_BUDGET }, cwd, stdin: "pipe" });
  let text = "";
  const write = (line: string): void => void (child.stdin.write(`${line}\n`), child.stdin.flush());
  const peer = new RpcPeer(
    { write },
    {
      notification(_method, params) {
        const { sessionUpdate, content } = params.update as { sessionUpdate: string; content: { text: string } };
        if (sessionUpdate === "agent_message_chunk") text += content.text;
      },
    },
  );
  void peer.read(readLines(child.stdout));
  await peer.request("initialize", { protocolVersion: 1 });
  const { sessionId } = (await peer.request("session/new", { cwd, mcpServers: [] })) as { sessionId: string };
  return {
    async prompt() {
      text = "";
      await peer.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "Go" }] });
      return text;
    },
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.exited;
    },
  };
}
