export interface Platform {
  /** As in the archive's name, in `install.sh` and in Bun's `--target`. */
  name: string;
  /** As package managers spell them. */
  os: "linux" | "darwin" | "win32";
  cpu: "x64" | "arm64";
  libc?: "glibc" | "musl";
}

export const PLATFORMS: Platform[] = [
  { name: "linux-x64", os: "linux", cpu: "x64", libc: "glibc" },
  { name: "linux-arm64", os: "linux", cpu: "arm64", libc: "glibc" },
  { name: "linux-x64-musl", os: "linux", cpu: "x64", libc: "musl" },
  { name: "linux-arm64-musl", os: "linux", cpu: "arm64", libc: "musl" },
  { name: "darwin-x64", os: "darwin", cpu: "x64" },
  { name: "darwin-arm64", os: "darwin", cpu: "arm64" },
  { name: "windows-x64", os: "win32", cpu: "x64" },
];

/** It holds no version, so that a link to the latest release keeps working. */
export function archiveName({ name, os }: Platform): string {
  return `cursorx-${name}.${os === "win32" ? "zip" : "tar.gz"}`;
}

export function executableName(program: string, { os }: Platform): string {
  return os === "win32" ? `${program}.exe` : program;
}
