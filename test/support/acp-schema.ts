import schema from "@agentclientprotocol/sdk/schema/v1/schema.json";
import { Ajv2020 } from "ajv/dist/2020.js";

type Message = Record<string, unknown>;

const definitions = Object.entries(schema.$defs as Record<string, Message>);
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema({ $defs: schema.$defs }, "acp");

/** Methods that Cursor serves and the stable schema lacks. */
const CURSOR_METHODS = ["cursor/list_available_models"];

/**
 * How the messages that a client sent break the protocol's schema, so `[]` when all is well:
 * `expect(acpViolations(cli.received.map(({ message }) => message))).toEqual([])`.
 */
export function acpViolations(messages: Message[]): string[] {
  return messages.flatMap((message) => {
    const fault = faultOf(message);
    return fault ? [`${fault} in ${JSON.stringify(message).slice(0, 300)}`] : [];
  });
}

/** The same for the messages that an agent sent. `requests` are the client's, which tell what each reply answers. */
export function agentViolations(messages: Message[], requests: Message[]): string[] {
  const definition = (method: unknown, suffix: string): string | undefined =>
    definitions.find(([name, it]) => name.endsWith(suffix) && it["x-method"] === method)?.[0];
  return messages.flatMap((message) => {
    const { id, method, params, result, error } = message;
    const answered = requests.find((request) => request.method && request.id === id)?.method;
    const call = definition(method, id === undefined ? "Notification" : "Request");
    const name = method ? call : error ? "Error" : definition(answered, "Response");
    const fault = name ? check(name, params ?? error ?? result) : "It is no message of the protocol";
    return fault ? [`${fault} in ${JSON.stringify(message).slice(0, 300)}`] : [];
  });
}

function faultOf(message: Message): string | undefined {
  const { jsonrpc, id, method, params, result, error } = message;
  if (jsonrpc !== "2.0") return 'jsonrpc is not "2.0"';
  if (typeof method === "string") {
    if (CURSOR_METHODS.includes(method)) return undefined;
    const suffix = id === undefined ? "Notification" : "Request";
    const [name] =
      definitions.find(
        ([name, it]) => name.endsWith(suffix) && it["x-method"] === method && it["x-side"] !== "client",
      ) ?? [];
    return name ? check(name, params) : `An agent takes no ${suffix.toLowerCase()} ${method}`;
  }
  if (id === undefined || "result" in message === "error" in message) return "A reply needs an id and one outcome";
  if (error) return check("Error", error);
  // A reply does not name its method. These outcomes answer a permission request; the rest are Cursor's own.
  const outcome = (result as { outcome?: Message } | null)?.outcome;
  const permission =
    outcome && (typeof outcome !== "object" || outcome.outcome === "selected" || "optionId" in outcome);
  return permission ? check("RequestPermissionResponse", result) : undefined;
}

function check(name: string, value: unknown): string | undefined {
  const validate = ajv.getSchema(`acp#/$defs/${name}`)!;
  return validate(value) ? undefined : ajv.errorsText(validate.errors, { dataVar: name });
}
