import { CursorxError, messageOf } from "../core/errors.ts";
import { errorCodeOf } from "../core/files.ts";
import { router, type RouteOptions } from "./routes.ts";

export interface ProxyOptions extends RouteOptions {
  /** 0 picks a free one. */
  port: number;
}

export interface Proxy extends AsyncDisposable {
  /** Without `/v1`. */
  url: string;
  /** Drops every connection, which cancels its turn. The bridge is the caller's to close. */
  close(): Promise<void>;
}

/** Listens on loopback only. */
export function startProxy(options: ProxyOptions): Proxy {
  try {
    const server = Bun.serve({
      hostname: "127.0.0.1",
      port: options.port,
      reusePort: false,
      development: false,
      // Cursor can think for minutes before its first word.
      idleTimeout: 0,
      // Bun's refusal is empty. The limit is kept where the body is read, with an error that clients can show.
      maxRequestBodySize: Number.MAX_SAFE_INTEGER,
      fetch: router(options),
    });
    const close = (): Promise<void> => server.stop(true);
    return { url: server.url.origin, close, [Symbol.asyncDispose]: close };
  } catch (cause) {
    const taken = errorCodeOf(cause) === "EADDRINUSE";
    const message = taken
      ? `Port ${options.port} is in use, perhaps by another \`cursorx proxy\`.`
      : `Cannot listen on port ${options.port}: ${messageOf(cause)}.`;
    throw new CursorxError("usage", message, { hint: "Choose another with --port; 0 picks a free one.", cause });
  }
}
