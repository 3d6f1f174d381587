/** Bun has this since 1.5, and its published types do not yet. */
declare module "bun" {
  namespace diff {
    /** A unified diff, which is empty for equal texts. It has a header only if the files are named. */
    function createPatch(before: string, after: string, names?: { oldFileName: string; newFileName: string }): string;
  }
}
