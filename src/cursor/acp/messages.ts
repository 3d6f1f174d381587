/** The shapes of the rarer ACP messages. All that Cursor adds to the protocol is optional. */
import * as v from "valibot";
import { CursorxError } from "../../core/errors.ts";
import { TODO_STATUSES } from "../reports.ts";

/** The reply to a request that nobody will answer. */
export const CANCELLED = { outcome: { outcome: "cancelled" } };

/** A list that leaves out the entries which do not fit, so that one novelty does not spoil the rest. */
function listOf<T>(entry: v.GenericSchema<unknown, T>): v.GenericSchema<unknown, T[]> {
  return v.pipe(
    v.nullish(v.array(v.unknown()), []),
    v.transform((items) => items.map((item) => tryRead(entry, item)).filter((item) => item !== undefined)),
  );
}

const text = v.nullish(v.string(), "");
const count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const flag = v.nullish(v.boolean(), false);

export const Handshake = v.object({
  protocolVersion: v.literal(1),
  agentCapabilities: v.nullish(
    v.object({
      loadSession: flag,
      mcpCapabilities: v.nullish(v.object({ http: flag }), {}),
      promptCapabilities: v.nullish(v.object({ image: flag }), {}),
    }),
    {},
  ),
  authMethods: listOf(v.object({ id: v.string() })),
});
export type Handshake = v.InferOutput<typeof Handshake>;

const OptionValue = v.object({ value: v.string(), name: text });
const optionFields = { id: v.string(), name: text, category: text };

/** A choice, with any groups flattened, or a switch, read as a choice of `false` and `true`. */
const ConfigOption = v.union([
  v.pipe(
    v.object({
      ...optionFields,
      currentValue: v.string(),
      options: listOf(v.union([OptionValue, v.object({ options: listOf(OptionValue) })])),
    }),
    v.transform((option) => ({
      ...option,
      isSwitch: false,
      options: option.options.flatMap((entry) => ("value" in entry ? entry : entry.options)),
    })),
  ),
  v.pipe(
    v.object({ ...optionFields, currentValue: v.boolean() }),
    v.transform((option) => ({
      ...option,
      isSwitch: true,
      currentValue: String(option.currentValue),
      options: ["false", "true"].map((value) => ({ value, name: "" })),
    })),
  ),
]);
export type ConfigOption = v.InferOutput<typeof ConfigOption>;

export const Configured = v.object({ configOptions: listOf(ConfigOption) });

export const OpenedSession = v.object({
  ...Configured.entries,
  modes: v.nullish(v.object({ currentModeId: v.string(), availableModes: listOf(v.object({ id: v.string() })) })),
});
export type OpenedSession = v.InferOutput<typeof OpenedSession>;

export const NewSession = v.object({ ...OpenedSession.entries, sessionId: v.string() });
export const LoadedSession = v.nullable(OpenedSession, { configOptions: [] });
export const PromptReply = v.object({ stopReason: v.string() });
export const Acknowledged = v.unknown();

export const AvailableModels = v.object({
  models: listOf(v.object({ value: v.string(), name: text, configOptions: listOf(ConfigOption) })),
});

const Todos = listOf(v.object({ id: text, content: text, status: v.fallback(v.picklist(TODO_STATUSES), "pending") }));

export const TodoUpdate = v.object({ todos: Todos, merge: flag });
export const PlanUpdate = v.object({ entries: Todos });
export const PlanRequest = v.object({ toolCallId: text, name: text, overview: text, plan: text, todos: Todos });

export const QuestionRequest = v.object({
  toolCallId: text,
  title: text,
  questions: listOf(
    v.object({
      id: v.string(),
      prompt: v.string(),
      options: listOf(v.object({ id: v.string(), label: v.string() })),
      allowMultiple: flag,
    }),
  ),
});

export const PermissionParams = v.object({
  toolCall: v.looseObject({ toolCallId: v.string(), title: text }),
  options: listOf(v.object({ optionId: v.string(), kind: text })),
});
export type PermissionParams = v.InferOutput<typeof PermissionParams>;

export const SubagentUpdate = v.object({ subagentSessionId: v.string(), name: text, task: text, state: text });

export const UsageUpdate = v.object({ used: count, size: count });
export const GeneratedImage = v.object({ description: text, filePath: text });
export const CommandsUpdate = v.object({
  availableCommands: listOf(v.object({ name: v.pipe(v.string(), v.regex(/^[^\s\p{C}]+$/u)), description: text })),
});

/** For a message that nothing depends on, which is ignored if it does not fit. */
export function tryRead<T>(schema: v.GenericSchema<unknown, T>, value: unknown): T | undefined {
  const result = v.safeParse(schema, value);
  return result.success ? result.output : undefined;
}

export function read<T>(schema: v.GenericSchema<unknown, T>, value: unknown, method: string): T {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const fault = `${v.getDotPath(issue) ?? "it"} should be ${issue.expected}`;
  throw new CursorxError("protocol", `Cursor's ${method} message cannot be read: ${fault}.`, {
    hint: "Update cursorx and the Cursor CLI.",
  });
}
