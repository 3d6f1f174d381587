import { CursorxError } from "../core/errors.ts";

/** A request that the proxy turns down itself, before Cursor hears of it. */
export class Refusal extends CursorxError {
  constructor(
    readonly status: number,
    message: string,
    /** The field or header at fault. */
    readonly param?: string,
  ) {
    super("usage", message);
  }
}

/** `fault` continues a sentence that begins with the field's name. */
export function badField(field: string, fault: string): Refusal {
  return new Refusal(400, `\`${field}\` ${fault}.`, field);
}
