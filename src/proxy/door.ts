/** Who may use the proxy, as whom, and in which directory. */
import { statSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import type { Credentials } from "../cursor/session.ts";
import { badField, Refusal } from "./refusal.ts";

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
export function admit(headers: Headers, token: string): Credentials | undefined {
  const bearer = /^Bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
  const own = headers.get("x-cursorx-token");
  const offered = own ?? bearer;
  if (!offered || !crypto.timingSafeEqual(digest(offered), digest(token))) {
    const fault = offered ? "That is not the cursorx proxy's token." : "The cursorx proxy wants its token.";
    throw new Refusal(401, `${fault} Use it as the API key; \`cursorx proxy\` says where it is when it starts.`);
  }
  // A client that must be given some API key may well be given the token twice.
  return own && bearer && bearer !== token ? { apiKey: bearer } : undefined;
}

export function workspaceOf(headers: Headers, fallback: string | undefined): string {
  const named = headers.get(DIRECTORY);
  if (!named) {
    if (fallback) return fallback;
    throw badField(DIRECTORY, "is needed, because the proxy was started in the root directory and without --cwd");
  }
  const path = percentDecoded(named);
  if (!isAbsolute(path) || !isDirectory(path)) {
    throw badField(DIRECTORY, `must name an existing absolute directory, not ${JSON.stringify(path)}`);
  }
  return resolve(path);
}

export function isDirectory(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    // Missing, unreadable or no path at all: none of them can be worked in.
    return false;
  }
}

function percentDecoded(value: string): string {
  try {
    return decodeURIComponent(value);
  } catch {
    throw badField(DIRECTORY, "must be percent-encoded");
  }
}

/** Gives both sides of a comparison the same length. */
function digest(text: string): Buffer {
  return Bun.CryptoHasher.hash("sha256", text);
}
