import { RpcError } from "../../rpc.ts";

// The message is always generic, and the useful text is in `data`.

export function invalidParams(message: string): RpcError {
  return new RpcError(-32602, "Invalid params", { message });
}

export function malformed(field: string): RpcError {
  return new RpcError(-32602, "Invalid params", { _errors: [], [field]: { _errors: ["Invalid input"] } });
}

export function internal(data: { message: string } | { details: string }): RpcError {
  return new RpcError(-32603, "Internal error", data);
}

export function unknownMethod(method: string): RpcError {
  return new RpcError(-32601, `"Method not found": ${method}`, { method });
}

export function authenticationRequired(): RpcError {
  const message =
    "Authentication required. Please run 'agent login' first, then call authenticate() with methodId 'cursor_login'.";
  return new RpcError(-32000, "Authentication required", { message });
}
