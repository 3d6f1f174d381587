export type { Launch } from "../engine/launch-key.ts";
export { PreparedRequest as Inquiry } from "./prepared-request.ts";
