/** Anything shorter is no credential, and hiding it would only garble the text. */
const SHORTEST_SECRET = 6;

/** The longest go first, since one secret may hold another. */
export function redact(text: string, secrets: readonly string[]): string {
  return secrets
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text);
}
