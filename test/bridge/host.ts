/** A host that talks to the bridge itself, for what no one dialect can say. */
import { textPart } from "../../src/core/content.ts";
import { finish } from "../support/turns.ts";

export const user = (text) => ({ role: "user", content: [textPart(text)] });
export const note = (text) => ({ role: "user", content: [{ ...textPart(text), note: true }] });
export const reply = (text, ...ids) => ({
  role: "assistant",
  text,
  calls: ids.map((id) => ({ id, name: "read", arguments: {} })),
});
export const result = (callId, text) => ({ role: "tool", callId, content: [textPart(text)] });
export const hostTool = (name, role, description = "") => ({ name, role, description, parameters: { type: "object" } });

export const REQUEST = {
  kind: "turn",
  cwd: "/project",
  model: { id: "auto" },
  instructions: "Be brief.",
  messages: [],
  tools: [hostTool("read", "read"), hostTool("bash", "shell")],
};

/** Tests may change any field of `chat` between requests. */
export class Host {
  constructor(rig, setup = {}) {
    this.rig = rig;
    this.chat = { ...REQUEST, cwd: rig.cli.workspace, messages: [], ...setup };
  }

  /** Sends the history as it is, and leaves it so. */
  async send({ signal, onEvent, onWait, ...once } = {}) {
    const request = { ...this.chat, messages: [...this.chat.messages], ...once };
    const turn = await finish(this.rig.bridge.respond(request, signal, onWait), onEvent);
    const calls = turn.all("host_call").map(({ call }) => call);
    return { ...turn, calls, error: turn.end.error, tokens: turn.all("usage")[0]?.usage.context.inputTokens };
  }

  /** Adds the messages, and then a whole reply to them, to the history. */
  async next(messages, options) {
    this.chat.messages.push(...messages);
    const answer = await this.send(options);
    if (!answer.error) this.chat.messages.push({ role: "assistant", text: answer.text, calls: answer.calls });
    return answer;
  }

  ask(text, options) {
    return this.next([user(text)], options);
  }

  report({ calls }, text = "ok", ...extra) {
    return this.next([...calls.map(({ id }) => result(id, text)), ...extra]);
  }
}
