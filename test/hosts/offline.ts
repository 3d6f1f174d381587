/** What keeps the launched programs off the network. */
export const CODEX_OFFLINE = [
  "-c",
  "analytics.enabled=false",
  "-c",
  "check_for_update_on_startup=false",
  "--disable",
  "plugins",
];
export const CLAUDE_OFFLINE = { name: "claude", env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" } } as const;
