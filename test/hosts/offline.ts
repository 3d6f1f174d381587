/** What keeps the launched programs off the network. */
export const CODEX_OFFLINE = [
  "-c",
  "analytics.enabled=false",
  "-c",
  "check_for_update_on_startup=false",
  "--disable",
  "plugins",
];
export const CLAUDE_OFFLINE = {
  name: "claude",
  env: {
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    // On a busy machine, it would otherwise begin its first turn without the tools of an MCP server.
    CLAUDE_CODE_MCP_STARTUP_WAIT_MS: "60000",
  },
} as const;
