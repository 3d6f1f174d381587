/** Libraries, and the hosts that have no file of their own. */
import { type HostProfile, isElement, readUserAgent } from "./host.ts";

export const ANY_CLIENT: HostProfile = {
  name: "proxy",
  recognises: () => true,
  roles: {
    bash: "shell",
    shell: "shell",
    powershell: "shell",
    read: "read",
    edit: "edit",
    write: "write",
    apply_patch: "patch",
    grep: "grep",
    glob: "glob",
    ls: "ls",
    webfetch: "fetch",
    websearch: "search",
  },
  likelyRoles: {
    exec_command: "shell",
    run_commands: "shell",
    run_shell_command: "shell",
    read_file: "read",
    write_file: "write",
    patch: "patch",
    find: "glob",
    list: "ls",
    question: "question",
    agent: "task",
    subagent: "task",
    task: "task",
  },
  isNote: (text) => isElement(text, ["system-reminder", "system-update"]),
};

export const LANGCHAIN: HostProfile = {
  ...ANY_CLIENT,
  recognises: (request) => readUserAgent(request).startsWith("langchainjs"),
  retriesBadJson: true,
  // LangChain sends a request again six times after a 422, whatever the headers say.
  reword: (failure) => (failure.status === 422 ? { ...failure, status: 400 } : failure),
};
