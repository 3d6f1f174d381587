import type { Cli } from "../cli.ts";
import type { SessionSetup } from "../session-setup.ts";
import type { Session } from "../session.ts";
import { TodoList } from "../todo-list.ts";
import { Build } from "./build.ts";
import { Chat } from "./chat.ts";
import { PrintModelPicker } from "./model-picker.ts";
import { Notices } from "./notices.ts";
import { grantPermissions } from "./permissions.ts";
import { pluginServerId } from "./plugin.ts";
import { PrintSession } from "./session.ts";

/** Opens sessions on `agent --print`. They share what has been learnt of the build and of each account's models. */
export class PrintBackend {
  readonly #build = new Build();
  readonly #picker: PrintModelPicker;

  constructor(cli: Cli) {
    this.#picker = new PrintModelPicker(cli);
  }

  /** With `insteadOfAcp`, a new session's first answer says why it runs in print mode. */
  async open(setup: SessionSetup, { insteadOfAcp = false } = {}): Promise<Session> {
    const { options } = setup;
    const { mcpServers = [], mode = "agent", resume, signal } = options;
    const [chat, notices] = [new Chat(setup), new Notices()];
    if (resume) await chat.recall();
    else if (insteadOfAcp) notices.once("noAcp");
    await grantPermissions(setup);
    const model = await this.#picker.pick(options.model, options, signal);
    const serverNames = new Map(mcpServers.map(({ name }) => [pluginServerId(name), name]));
    const state = { ...setup, build: this.#build, chat, model, mode, serverNames, todos: new TodoList(), notices };
    return new PrintSession(state, this.#picker);
  }
}
