/** Who is signed in, and signing in and out. The login is the Cursor CLI's own: cursorx stores none. */
import { join } from "node:path";
import * as v from "valibot";
import { CursorxError } from "../core/errors.ts";
import { readText } from "../core/files.ts";
import { parseObject } from "../wire/json.ts";
import { Cli, type CliOptions, type ShortRunResult } from "./cli.ts";
import { effectiveCredentials } from "./credentials.ts";
import { exitFailure, notSignedIn, outdated, parseFailure } from "./failures.ts";
import { recordLogin } from "./login-record.ts";
import { ModelCache } from "./models/cache.ts";
import { runListing } from "./models/listing.ts";
import { withScratchProfile } from "./profile.ts";
import { CONFIG_FILE } from "./profile-folders.ts";
import type { Credentials } from "./session.ts";

export interface AccountOptions extends Pick<CliOptions, "env" | "limits"> {
  signal?: AbortSignal;
}

export interface AccountStatus {
  cli: { command: string[]; version: string | undefined };
  /** What a conversation would use. */
  credentials: "api_key" | "auth_token" | "login";
  signedIn: boolean;
  /** Known only for the stored login. */
  email?: string;
  /** Why `signedIn` is false. */
  error?: CursorxError;
}

type SignIn = Pick<AccountStatus, "signedIn" | "email" | "error">;

/** Tells the line with Cursor's link from a wrapper's banner, which may hold a link too. */
const ABOUT_LOGIN = /log ?in|sign ?in|auth|\blink\b/i;

const Status = v.object({
  isAuthenticated: v.boolean(),
  userInfo: v.nullish(v.object({ email: v.nullish(v.string()) })),
});

/** Rejects only when it cannot tell, as with a missing CLI or no network. */
export async function accountStatus(options: AccountOptions & { credentials?: Credentials }): Promise<AccountStatus> {
  const cli = new Cli(options);
  const command = await cli.command();
  const credentials = effectiveCredentials(cli.env, options.credentials);
  const source = credentials.apiKey ? "api_key" : credentials.authToken ? "auth_token" : "login";
  const [version, signIn] = await Promise.all([
    cli.readVersion(command),
    source === "login" ? storedLogin(cli, options.signal) : tryCredentials(cli, credentials, options.signal),
  ]);
  return { cli: { command, version: version || undefined }, credentials: source, ...signIn };
}

/** Resolves once the user has followed the link that `onLink` is given. No browser is opened. */
export async function login(options: AccountOptions & { onLink: (url: string) => void }): Promise<void> {
  const cli = withoutCredentials(options);
  let link: string | undefined;
  const onLine = (line: string): void => {
    if (link || !ABOUT_LOGIN.test(line)) return;
    link = /https:\/\/\S+/.exec(line)?.[0];
    if (link) options.onLink(link);
  };
  const wait = { ms: cli.limits.loginMs, task: "see you sign in", hint: "Run `cursorx login` for a new link." };
  await withScratchProfile(cli.env, async (profile) => {
    const output = await cli.run(["login"], { ...wait, signal: options.signal, profile, onLine });
    const config = parseObject((await readText(join(profile.folder, CONFIG_FILE))) ?? "");
    await changeAccount(cli, output, config?.authInfo);
  });
}

export async function logout(options: AccountOptions): Promise<void> {
  const cli = withoutCredentials(options);
  await changeAccount(cli, await cli.run(["logout"], { signal: options.signal }), undefined);
}

/** With a key in force the CLI would work on its memory store, and leave the stored login as it is. */
function withoutCredentials({ env, limits }: AccountOptions): Cli {
  return new Cli({ env: { ...env, CURSOR_API_KEY: undefined, CURSOR_AUTH_TOKEN: undefined }, limits });
}

async function changeAccount(cli: Cli, output: ShortRunResult, authInfo: unknown): Promise<void> {
  if (output.code !== 0) throw output.stderr ? parseFailure(output.stderr) : exitFailure(output);
  await recordLogin(cli.env, authInfo);
  await new ModelCache(cli.env, {}).clear();
}

async function storedLogin(cli: Cli, signal?: AbortSignal): Promise<SignIn> {
  const output = await cli.run(["status", "--format", "json"], { signal });
  // A wrapper may print lines of its own around it.
  const status = parseObject(/^\{.*\}$/ms.exec(output.stdout)?.[0] ?? "");
  if (v.is(Status, status)) {
    if (!status.isAuthenticated) return { signedIn: false, error: notSignedIn() };
    return { signedIn: true, email: status.userInfo?.email ?? undefined };
  }
  if (output.code !== 0 && !/unknown option/i.test(output.stderr)) throw exitFailure(output);
  throw outdated("cannot give its status as JSON");
}

/** `status` describes only the stored login, so a key is tried on the cheapest call that needs one. */
async function tryCredentials(cli: Cli, credentials: Credentials, signal?: AbortSignal): Promise<SignIn> {
  try {
    await runListing(cli, { credentials, signal });
    return { signedIn: true };
  } catch (error) {
    if (error instanceof CursorxError && error.code === "signed_out") return { signedIn: false, error };
    throw error;
  }
}
