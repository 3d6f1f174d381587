import type { Env } from "../core/folders.ts";
import { hostObstacles } from "./host-obstacles.ts";

export function openCursorLeftovers(env: Env, project: string): Promise<string[]> {
  return hostObstacles("opencode", env, project);
}
