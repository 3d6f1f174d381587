export const REDACTED = "[redacted]";

/** Anything shorter is no credential, and hiding it would only garble the text. */
const SHORTEST_SECRET = 6;

/** Hides each secret, whether it stands in plain text or inside a JSON string. */
export function redact(text: string, secrets: readonly string[]): string {
  return secrets
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .flatMap((secret) => [JSON.stringify(secret).slice(1, -1), secret])
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text);
}
