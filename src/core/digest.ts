/** In hex. `node:crypto` loads Node's streams, which a process that has nothing to digest yet is spared. */
export function hexDigest(data: string | Uint8Array, algorithm: "sha256" | "md5" = "sha256"): string {
  return process.getBuiltinModule("node:crypto").hash(algorithm, data);
}
