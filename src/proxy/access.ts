/** Who may use the proxy, as whom, and in which directory. */
import { isAbsolute } from "node:path";
import { realDirectory } from "../core/folders.ts";
import type { Credentials } from "../cursor/session.ts";
import { badField, Refusal } from "./failure.ts";

/** Any port will do, so that a forwarded one works. */
const LOOPBACK_HOST = /^(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?$/i;
const DIRECTORY = "x-opencode-directory";

/** A web page gives itself away by its `Origin`, or after DNS rebinding by its `Host`. */
export function refuseBrowsers(headers: Headers): void {
  if (!LOOPBACK_HOST.test(headers.get("host") ?? "")) {
    throw new Refusal(403, "cursorx answers only as 127.0.0.1 or localhost, and the Host header names neither.");
  }
  if (headers.has("origin")) {
    throw new Refusal(403, "cursorx refuses requests with an Origin header, so that no web page can use your plan.");
  }
}

/** Checks the proxy's token, and returns the Cursor key that came beside it, if one did. */
export function authenticate(headers: Headers, token: string): Credentials | undefined {
  const bearer = /^Bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
  const keys = [bearer, headers.get("x-api-key")].flatMap((key) => key || []);
  const own = headers.get("x-cursorx-token");
  const offered = own === null ? keys : [own];
  if (!offered.some((key) => crypto.timingSafeEqual(sha256(key), sha256(token)))) {
    const fault =
      offered.length > 0 ? "That is not the cursorx proxy's token." : "The request lacks the cursorx proxy's token.";
    const advice = "Use the token as the API key, which goes in `Authorization: Bearer` or `x-api-key`.";
    throw new Refusal(401, `${fault} ${advice} \`cursorx proxy\` says where it is when it starts.`);
  }
  // A client that must be given some API key may well be given the token twice.
  return own && keys[0] && keys[0] !== token ? { apiKey: keys[0] } : undefined;
}

/** The directory in the header, else the one that the host's notes name, if it is on this machine, else the proxy's own. */
export function chooseWorkspace(headers: Headers, noted: string | undefined, fallback: string | undefined): string {
  const named = headers.get(DIRECTORY);
  if (!named) {
    const path = resolveDirectory(noted ?? "") ?? fallback;
    if (path) return path;
    throw badField(DIRECTORY, "is needed, because the proxy was started in the root directory and without --cwd");
  }
  const path = percentDecoded(named, DIRECTORY);
  const directory = resolveDirectory(path);
  if (directory) return directory;
  throw badField(DIRECTORY, `must name an existing absolute directory, not ${JSON.stringify(path)}`);
}

function resolveDirectory(path: string): string | undefined {
  return isAbsolute(path) ? realDirectory(path) : undefined;
}

export function percentDecoded(value: string, field: string): string {
  try {
    return decodeURIComponent(value);
  } catch {
    throw badField(field, "must be percent-encoded");
  }
}

/** Gives both sides of a comparison the same length. */
function sha256(text: string): Buffer {
  return Bun.CryptoHasher.hash("sha256", text);
}
