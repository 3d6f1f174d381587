import { type HostProgram, withoutHttpProxy } from "./program.ts";

const TOKEN_VARIABLE = "CURSORX_RUN_TOKEN";
const HEADLESS = /^(?:exec|e|review|mcp|mcp-server|app-server|debug|help|-h|--help|-V|--version)$/;

const isInteractive = (args: readonly string[]): boolean => !args.some((arg) => HEADLESS.test(arg));

export const CODEX_PROGRAM: HostProgram = {
  command: "codex",
  title: "Codex",
  npmPackage: "@openai/codex",
  isInteractive,

  configure({ url, token, model }, args, env) {
    const settings = {
      // Not `-m`, which the user could not give a second time.
      model: model.id,
      model_provider: "cursorx",
      "model_providers.cursorx.name": "Cursor",
      "model_providers.cursorx.base_url": `${url}/v1`,
      "model_providers.cursorx.model_catalog_url": `${url}/v1/models`,
      "model_providers.cursorx.env_key": TOKEN_VARIABLE,
      // The model's commands would otherwise inherit the token.
      [`shell_environment_policy.set.${TOKEN_VARIABLE}`]: "",
      web_search: "disabled",
      // Should cursorx be killed, Codex says so, and does not wait for the network.
      "features.unbounded_connection_retries": false,
    };
    // These values are the same in JSON and in TOML.
    const flags = Object.entries(settings).flatMap(([key, value]) => ["-c", `${key}=${JSON.stringify(value)}`]);
    // With any `-c` its TUI leaves the shared daemon, and warns of that unless it was asked to.
    if (isInteractive(args) && !args.includes("--no-daemon")) flags.push("--no-daemon");
    return { args: [...flags, ...args], env: { ...withoutHttpProxy(env), [TOKEN_VARIABLE]: token } };
  },
};
