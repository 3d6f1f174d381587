import { FAMILIES, type Family } from "./catalog.ts";
import { exit } from "./lifetime.ts";
import type { Run } from "./run.ts";

const COMPLAINTS = {
  "signed out":
    "Error: Authentication required. Please run 'agent login' first, or set CURSOR_API_KEY environment variable.",
  "invalid key":
    "\x1b[33m⚠ Warning: The provided API key is invalid.\x1b[0m\nThe API key was loaded from the CURSOR_API_KEY environment variable.",
  offline:
    "✗ Failed to reach the Cursor API. If you are behind a corporate proxy, set the HTTPS_PROXY environment variable.",
};

export const HEADLESS_FORBIDDEN = "Your team administrator has disabled headless Cursor CLI usage.";

export function apiKey({ flags }: Run): string | undefined {
  return flags["api-key"]?.at(-1) || process.env.CURSOR_API_KEY || undefined;
}

function credential(run: Run): string | undefined {
  return apiKey(run) || run.flags["auth-token"]?.at(-1) || process.env.CURSOR_AUTH_TOKEN || undefined;
}

/** Signs in, and returns what stood in the way. A bad key does not fall back to the stored login. */
export function signIn(run: Run): keyof typeof COMPLAINTS | undefined {
  const secret = credential(run);
  if (!secret && run.quirks.signedOut) return "signed out";
  const proxied = process.env.HTTPS_PROXY && process.env.NODE_USE_ENV_PROXY === "1";
  if (run.quirks.offline || (run.quirks.needsProxy && !proxied)) return "offline";
  if (secret && run.quirks.invalidKeys?.includes(secret)) return "invalid key";
  if (secret && process.env.AGENT_CLI_CREDENTIAL_STORE !== "memory") run.director.storeCredential(secret);
  return undefined;
}

export async function signInOrExit(run: Run): Promise<void> {
  const obstacle = signIn(run);
  if (obstacle) await exit(1, COMPLAINTS[obstacle]);
}

export function exitOffline(): Promise<never> {
  return exit(1, COMPLAINTS.offline);
}

export function familiesOf(run: Run): Family[] {
  const { accounts } = run.quirks;
  const ids = accounts?.[credential(run) ?? "*"] ?? accounts?.["*"];
  return FAMILIES.filter((family) => !ids || ids.includes(family.id) || ids.includes(family.listedAs ?? family.id));
}
