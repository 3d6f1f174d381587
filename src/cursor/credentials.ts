import type { Env } from "../core/folders.ts";
import type { Credentials, McpServer } from "./session.ts";

/** The one credential in force, if there is any besides the CLI's stored login. */
export function effectiveCredentials(env: Env, given: Credentials = {}): Credentials {
  for (const { apiKey, authToken } of [given, { apiKey: env.CURSOR_API_KEY, authToken: env.CURSOR_AUTH_TOKEN }]) {
    if (apiKey?.trim()) return { apiKey: apiKey.trim() };
    if (authToken?.trim()) return { authToken: authToken.trim() };
  }
  return {};
}

/** The variables that hand `credentials` to the CLI. Without the memory store they would replace the stored login. */
export function credentialVariables({ apiKey, authToken }: Credentials): Env {
  const store = (apiKey ?? authToken) ? { AGENT_CLI_CREDENTIAL_STORE: "memory" } : {};
  return { CURSOR_API_KEY: apiKey, CURSOR_AUTH_TOKEN: authToken, ...store };
}

/** Everything that must stay out of errors and recordings. */
export function secretsOf(env: Env, { apiKey, authToken }: Credentials, servers: readonly McpServer[] = []): string[] {
  const ofServers = servers.flatMap((server) =>
    "url" in server ? [server.url, ...Object.values(server.headers ?? {})] : Object.values(server.env ?? {}),
  );
  return [apiKey, authToken, env.CURSOR_API_KEY, env.CURSOR_AUTH_TOKEN, env.CURSORX_TOKEN, ...ofServers].flatMap(
    (secret) => (secret ? [secret.trim().replace(/^Bearer /i, "")] : []),
  );
}

/** The variable, if any, that is used instead of the stored login. */
export function overridingVariable(env: Env): string | undefined {
  return ["CURSOR_API_KEY", "CURSOR_AUTH_TOKEN"].find((name) => env[name]?.trim());
}
