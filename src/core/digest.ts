/** Hashes the data. `node:crypto` is loaded only now, since it brings Node's streams with it. */
export function hexDigest(data: string | Uint8Array, algorithm: "sha256" | "md5" = "sha256"): string {
  return process.getBuiltinModule("node:crypto").hash(algorithm, data);
}
