import { VERSION } from "../../../src/core/version.ts";
import type { Check, CheckStatus } from "../../../src/setup/doctor/checklist.ts";
import { type DoctorOptions, type DoctorReport, examine } from "../../../src/setup/doctor/doctor.ts";
import { renderHostFile } from "../../../src/setup/host-files.ts";
import type { StandIn } from "../../support/stand-in/stand-in.ts";

export const INSTALLATION = { version: VERSION, command: ["/opt/cursorx"], modelsFile: "", fallbackModels: [] };
export const HOST_FILE = renderHostFile("export default () => {};\n", INSTALLATION);

export function doctor(cli: StandIn, options: Partial<DoctorOptions> = {}): Promise<DoctorReport> {
  return examine({
    cwd: cli.workspace,
    hostFileText: async () => HOST_FILE,
    ...options,
    env: { ...cli.env, ...options.env },
    limits: { retryMs: 1, ...options.limits },
  });
}

export function idsWith(status: CheckStatus, { checks }: { checks: Check[] }): string[] {
  return checks.filter((check) => check.status === status).map(({ id }) => id);
}

export function checkIn({ checks }: { checks: Check[] }, id: string): Check {
  return checks.find((check) => check.id === id)!;
}

/** The processes that still run, and whatever is in the temp, state and working folders. */
export function leftBehind(cli: StandIn): unknown[] {
  const patterns = [
    "tmp/cursorx*",
    "tmp/**/*.txt",
    "workspace/*",
    "home/.local/state/cursorx/{profiles,conversations}/*",
  ];
  const scan = (pattern: string) => [...new Bun.Glob(pattern).scanSync({ cwd: cli.root, dot: true, onlyFiles: false })];
  return [...cli.living(), ...patterns.flatMap(scan)];
}
