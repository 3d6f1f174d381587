/** Whether the system has a process of this user with that id, which may be another than the one that had it. */
export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
