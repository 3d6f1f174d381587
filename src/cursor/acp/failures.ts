/** Turns JSON-RPC errors, and a handshake that never comes, into typed errors. */
import { CursorxError } from "../../core/errors.ts";
import type { Exit } from "../../wire/child.ts";
import { isObject, stringOr } from "../../wire/json.ts";
import { INTERNAL_ERROR, METHOD_NOT_FOUND, type RpcError } from "../../wire/json-rpc.ts";
import {
  DOCTOR_HINT,
  exitFailure,
  knownFailure,
  MODELS_HINT,
  notSignedIn,
  outdated,
  parseFailure,
  quote,
  sessionLost,
  UPDATE_HINT,
} from "../failures.ts";

const AUTHENTICATION_REQUIRED = -32000;
/** An old build refuses our arguments, or takes `acp` for a prompt and asks for trust. */
const REFUSED_ACP = /unknown (command|option)|too many arguments|workspace trust/i;
const NO_ACP = "does not speak ACP";

/** Cursor says the same for a bad key as for a lost network. `agent models` tells them apart. */
export class ServicesError extends CursorxError {
  constructor() {
    super("network", "Cursor could not start its session services.", {
      hint: "Either the network is down or the credentials are invalid: `cursorx status` tells which.",
      retryable: true,
    });
  }
}

/** Explains an exit before the handshake. A clean one is worth another try, since a launcher does that in an update. */
export function handshakeFailure(exit: Exit): CursorxError {
  if (REFUSED_ACP.test(exit.stderr)) return outdated(NO_ACP);
  if (exit.code !== 0) return exitFailure(exit);
  const message = "The Cursor CLI ended without answering the handshake.";
  return knownFailure(exit.stderr) ?? new CursorxError("crashed", message, { hint: UPDATE_HINT, retryable: true });
}

export function rpcFailure(method: string, error: RpcError, redact: (text: string) => string): CursorxError {
  // `message` is generic, and the useful text is in `data`.
  const data = isObject(error.data) ? (error.data.message ?? error.data.details) : error.data;
  const text = redact(stringOr(data, error.message));

  if (error.code === METHOD_NOT_FOUND && method === "initialize") return outdated(NO_ACP);
  if (error.code === AUTHENTICATION_REQUIRED && /authentication/i.test(error.message)) return notSignedIn();
  if (/failed to initialize session services/i.test(text)) return new ServicesError();

  const known = knownFailure(text) ?? knownFailure(redact(error.message));
  if (known) return known;
  if (method === "session/load" || /session .*not found/i.test(text)) return sessionLost(text);
  if (method === "session/set_config_option") {
    return new CursorxError("model_unavailable", `Cursor refused the choice of model: ${quote(text)}`, {
      hint: MODELS_HINT,
    });
  }
  if (method === "session/prompt" && error.code === INTERNAL_ERROR) return parseFailure(text);
  return new CursorxError("protocol", `Cursor refused ${method}: ${quote(text)}`, {
    hint: DOCTOR_HINT,
    cause: { rpcCode: error.code },
  });
}

export function isUnknownMethod(thrown: unknown): boolean {
  return thrown instanceof CursorxError && isObject(thrown.cause) && thrown.cause.rpcCode === METHOD_NOT_FOUND;
}
