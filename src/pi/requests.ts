import * as v from "valibot";
import { CursorxError } from "../core/errors.ts";
import { EFFORTS } from "../core/model.ts";
import type { JsonObject } from "../wire/json.ts";
import { PROTOCOL, type ShimRequest } from "./protocol.ts";

const name = v.pipe(v.string(), v.nonEmpty());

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

const Body: v.GenericSchema<unknown, ShimRequest> = v.variant("type", [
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
]);

export function readRequest(method: string, params: JsonObject): ShimRequest {
  if (params.protocol !== PROTOCOL) throw otherVersion();
  return checked(Body, { ...params, type: method }, "request");
}

export function otherVersion(): CursorxError {
  return new CursorxError("usage", "Pi's extension was installed by another version of cursorx.", {
    hint: "Run `cursorx install pi` again (with --local for a project's own copy), then /reload in Pi.",
  });
}

/** The error names the field and leaves out its value, which may be a key or a whole prompt. */
export function checked<T>(schema: v.GenericSchema<unknown, T>, value: unknown, subject: string): T {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const field = [subject, v.getDotPath(issue)].filter(Boolean).join(".");
  throw new CursorxError("usage", `Pi sent a ${subject} that cursorx cannot read: ${field} is missing or invalid.`);
}
