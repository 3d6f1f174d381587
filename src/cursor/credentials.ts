import type { Env } from "../core/folders.ts";
import { isLongEnough } from "../wire/secrets.ts";
import type { Credentials, McpServer } from "./session.ts";

/** The one credential in force, if there is any besides the CLI's stored login. */
export function effectiveCredentials(env: Env, given: Credentials = {}): Credentials {
  const variables = given.env && { env: given.env };
  for (const { apiKey, authToken } of [given, { apiKey: env.CURSOR_API_KEY, authToken: env.CURSOR_AUTH_TOKEN }]) {
    if (apiKey?.trim()) return { apiKey: apiKey.trim(), ...variables };
    if (authToken?.trim()) return { authToken: authToken.trim(), ...variables };
  }
  return { ...variables };
}

/** The variables that hand `credentials` to the CLI. Without the memory store they would replace the stored login. */
export function credentialVariables({ apiKey, authToken, env }: Credentials): Env {
  const variables = { ...env, CURSOR_API_KEY: apiKey, CURSOR_AUTH_TOKEN: authToken };
  if (!apiKey && !authToken) return variables;
  return {
    ...variables,
    AGENT_CLI_CREDENTIAL_STORE: "memory",
    // Cursor's Bash and Zsh evaluate this before each command. It is undocumented, so nothing relies on it.
    __CURSOR_SANDBOX_ENV_RESTORE: "unset CURSOR_API_KEY CURSOR_AUTH_TOKEN",
  };
}

/** The keys and tokens, which must stay out of all that is shown or stored, answers and tools' output included. */
export function listKeys(env: Env, { apiKey, authToken }: Credentials): string[] {
  // The proxy's token is the user's choice, and a short one may be an ordinary word.
  const proxyToken = (env.CURSORX_TOKEN?.length ?? 0) >= 16 ? env.CURSORX_TOKEN : undefined;
  return [apiKey, authToken, env.CURSOR_API_KEY, env.CURSOR_AUTH_TOKEN, proxyToken].flatMap((key) => key?.trim() || []);
}

/** The keys that are long enough to be told from ordinary text in what Cursor stores. */
export function storableKeys(env: Env, given?: Credentials): string[] {
  return listKeys(env, effectiveCredentials(env, given)).filter(isLongEnough);
}

/** Everything that must stay out of errors and recordings. */
export function listSecrets(env: Env, credentials: Credentials, servers: readonly McpServer[] = []): string[] {
  const ofServers = servers.flatMap((server) =>
    "url" in server ? [server.url, ...Object.values(server.headers ?? {})] : Object.values(server.env ?? {}),
  );
  const others = [env.CURSORX_TOKEN, ...Object.values(credentials.env ?? {}), ...ofServers];
  return [...listKeys(env, credentials), ...others.flatMap((secret) => secret?.trim().replace(/^Bearer /i, "") || [])];
}

/** The variable, if any, that is used instead of the stored login. */
export function overridingVariable(env: Env): string | undefined {
  return ["CURSOR_API_KEY", "CURSOR_AUTH_TOKEN"].find((name) => env[name]?.trim());
}
