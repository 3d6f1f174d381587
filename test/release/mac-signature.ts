const LC_CODE_SIGNATURE = 0x1d;
const MACH_HEADER_BYTES = 32;
const CODE_DIRECTORY_SLOT = 0;
const SHA256 = 2;

/** What macOS would object to in the signature of a 64-bit Mach-O executable. */
export function signatureFaults(executable: Buffer): string[] {
  let command = MACH_HEADER_BYTES;
  for (let left = executable.readUInt32LE(16); executable.readUInt32LE(command) !== LC_CODE_SIGNATURE; left--) {
    if (left === 1) return ["there is no signature"];
    command += executable.readUInt32LE(command + 4);
  }
  const [start, size] = [executable.readUInt32LE(command + 8), executable.readUInt32LE(command + 12)];
  if (start + size !== executable.length) return ["the signature does not end the file"];

  // The signature itself is big-endian.
  const blob = executable.subarray(start);
  if (blob.readUInt32BE(12) !== CODE_DIRECTORY_SLOT) return ["the code directory is not in the first slot"];
  const directory = blob.subarray(blob.readUInt32BE(16));
  const [hashes, pages, limit] = [directory.readUInt32BE(16), directory.readUInt32BE(28), directory.readUInt32BE(32)];
  const [hashBytes, hashType, pageBytes] = [directory[36]!, directory[37], 2 ** directory[39]!];
  if (hashType !== SHA256) return ["the hashes are not SHA-256"];
  if (limit !== start || pages !== Math.ceil(limit / pageBytes)) return ["the signature does not cover all the code"];

  return Array.from({ length: pages }, (_, page) => page)
    .filter((page) => {
      const content = executable.subarray(page * pageBytes, Math.min(limit, (page + 1) * pageBytes));
      const signed = directory.subarray(hashes + page * hashBytes).subarray(0, hashBytes);
      return signed.toHex() !== Bun.SHA256.hash(content, "hex");
    })
    .map((page) => `page ${page} does not match`);
}
