import { join } from "node:path";
import { compile, ROOT } from "./compile.ts";

await compile(join(ROOT, "dist", "cursorx"));
console.log("Wrote dist/cursorx");
