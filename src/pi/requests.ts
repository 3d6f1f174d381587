import * as v from "valibot";
import { CursorxError } from "../core/errors.ts";
import { EFFORTS } from "../core/model.ts";
import { excessOf } from "../wire/json-limits.ts";
import { type ShimNotification, PROTOCOL, type ShimRequest } from "./protocol.ts";

const id = v.pipe(v.number(), v.safeInteger());
const name = v.pipe(v.string(), v.nonEmpty());

const Envelope = v.looseObject({ id, protocol: v.optional(v.unknown()) });

const SETUP = {
  cwd: name,
  model: name,
  effort: v.optional(v.picklist(EFFORTS)),
  apiKey: v.optional(name),
  env: v.optional(v.record(v.string(), v.string())),
  ephemeral: v.optional(v.boolean()),
  noMcp: v.optional(v.boolean()),
  notReadOnly: v.optional(v.array(v.string())),
};

const Body: v.GenericSchema<unknown, ShimRequest | ShimNotification> = v.variant("type", [
  v.object({
    type: v.literal("turn"),
    ...SETUP,
    session: v.optional(name),
    summary: v.optional(v.boolean()),
    toolChoice: v.optional(v.picklist(["auto", "none"])),
    context: v.unknown(),
  }),
  v.object({ type: v.literal("warm"), ...SETUP, tools: v.array(v.string()) }),
  v.object({ type: v.picklist(["outcome", "resume"]), card: name }),
  v.object({ type: v.picklist(["login", "logout", "status", "models"]), session: v.optional(name) }),
  v.object({ type: v.literal("cancel"), request: id }),
  v.object({ type: v.literal("answer"), dialog: id, choice: v.optional(v.string()) }),
  v.object({ type: v.literal("release"), session: name }),
]);

/** A line whose `id` cannot be read is refused with `null` in its place. */
export type IncomingLine =
  { id: number; body: ShimRequest | ShimNotification } | { id: number | null; error: CursorxError };

export function readRequest(line: string): IncomingLine {
  const excess = excessOf(line);
  if (excess) return { id: leadingId(line), error: new CursorxError("usage", `Pi's request ${excess}.`) };
  let envelope: v.InferOutput<typeof Envelope> | undefined;
  try {
    envelope = checked(Envelope, parseJson(line), "request");
    if (envelope.protocol !== PROTOCOL) {
      throw new CursorxError("usage", "Pi's extension was installed by another version of cursorx.", {
        hint: "Run `cursorx install pi` again (with --local for a project's own copy), then /reload in Pi.",
      });
    }
    return { id: envelope.id, body: checked(Body, envelope, "request") };
  } catch (thrown) {
    return { id: envelope?.id ?? null, error: CursorxError.from(thrown) };
  }
}

/** The error names the field and leaves out its value, which may be a key or a whole prompt. */
export function checked<T>(schema: v.GenericSchema<unknown, T>, value: unknown, subject: string): T {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const field = [subject, v.getDotPath(issue)].filter(Boolean).join(".");
  throw new CursorxError("usage", `Pi sent a ${subject} that cursorx cannot read: ${field} is missing or invalid.`);
}

/** The extension writes the id first, so a request that is never parsed still gets its reply. */
function leadingId(line: string): number | null {
  const digits = /^\{"protocol":\d+,"id":(\d{1,15}),/.exec(line)?.[1];
  return digits ? Number(digits) : null;
}

function parseJson(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch (cause) {
    throw new CursorxError("usage", "Pi sent a line that is not JSON.", { cause });
  }
}
