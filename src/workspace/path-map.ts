/**
 * A map by path that keeps each folder's names apart. For a large project that is much faster than one `Map`, since no
 * whole path has to be built or hashed. A `prefix` is a folder's path with its closing slash, or empty for the top.
 */
export class PathMap<Value> {
  readonly folders = new Map<string, Map<string, Value>>();
  /** Paths mostly come folder by folder, and comparing a prefix costs less than hashing it again. */
  #lastPrefix = "";

  /** The values in one folder, by name. */
  folder(prefix: string): Map<string, Value> {
    let names = this.folders.get(prefix);
    if (!names) {
      names = new Map();
      this.folders.set(prefix, names);
    }
    return names;
  }

  get(path: string): Value | undefined {
    const prefix = this.#findPrefix(path);
    return this.folders.get(prefix)?.get(path.slice(prefix.length));
  }

  has(path: string): boolean {
    return this.get(path) !== undefined;
  }

  set(path: string, value: Value): void {
    const prefix = this.#findPrefix(path);
    this.folder(prefix).set(path.slice(prefix.length), value);
  }

  /** The paths and values of the entries that pass the test, or of all. */
  select(test: (value: Value) => boolean = () => true): [path: string, value: Value][] {
    const selected: [string, Value][] = [];
    for (const [prefix, names] of this.folders) {
      names.forEach((value, name) => test(value) && selected.push([prefix + name, value]));
    }
    return selected;
  }

  #findPrefix(path: string): string {
    const length = path.lastIndexOf("/") + 1;
    if (length !== this.#lastPrefix.length || !path.startsWith(this.#lastPrefix))
      this.#lastPrefix = path.slice(0, length);
    return this.#lastPrefix;
  }
}
