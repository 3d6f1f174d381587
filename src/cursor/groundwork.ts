export type { SessionSetup as Groundwork } from "./session-setup.ts";
