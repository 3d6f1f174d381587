/** A `NO_PROXY` list that also exempts our own servers, whose secrets must not pass through an HTTP proxy. */
export function withLoopback(list: string | undefined): string {
  return list === "*" ? list : [list, "127.0.0.1"].filter(Boolean).join(",");
}
