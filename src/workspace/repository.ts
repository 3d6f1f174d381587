/** What a snapshot asks of the project's own git repositories. They are only read, and run no hook or filter. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { setImmediate as breathe } from "node:timers/promises";
import { isWithin, listAncestry } from "../core/folders.ts";
import { type KnownFile, readIndex } from "./git-index.ts";
import { askGit, projectGit, splitFields } from "./git.ts";
import type { SnapshotStore } from "./store.ts";

interface GitFiles {
  objects: string;
  /** A split index has two files. */
  indexes: string[];
  idBytes: number;
  /** The folder's path from the top of the repository, as an index spells it. */
  inside: string;
}

export interface TrackedFile extends KnownFile {
  /** Its repository is a nested one that holds its own objects, so one `rm -r` takes both the file and its blob. */
  isExposed?: boolean;
}

/** With these attributes, git may store other bytes than the file's at the same size. */
const CONVERSIONS = ["filter", "working-tree-encoding"];

/** The top of the repository that a folder lies in, if there is one. */
export function findRepositoryTop(folder: string): string | undefined {
  return listAncestry(folder).find((each) => existsSync(join(each, ".git")));
}

/** A folder and all below it, as git sees them. The folder need not lie in a repository. */
export class Repository {
  readonly #store: SnapshotStore;
  readonly #folder: string;
  /** The folder's path in the workspace, with a closing slash unless it is the workspace. */
  readonly #prefix: string;
  readonly #found: Promise<GitFiles | undefined>;

  constructor(store: SnapshotStore, workspace: string, prefix: string) {
    this.#store = store;
    this.#folder = resolve(workspace, prefix);
    this.#prefix = prefix;
    // A repository that git refuses, as damaged or as another user's, counts as a plain folder.
    this.#found = this.#find().catch(() => undefined);
  }

  /** Those of the paths that the ignore rules cover, tracked or not. */
  async ignored(paths: string[]): Promise<Set<string>> {
    const input = paths.map((path) => `./${path.slice(this.#prefix.length)}\0`).join("");
    const found = await this.#found;
    // A command may have removed the repository since.
    const plain = found && existsSync(found.objects) ? [] : [`--git-dir=${this.#store.folder}`, "--work-tree=."];
    const output = await this.#git([...plain, "check-ignore", "--no-index", "-z", "--stdin"], { input, alsoFine: 1 });
    return new Set(splitFields(output).map((path) => this.#prefix + path.slice(2)));
  }

  /** The files in git's index, with their paths in the workspace. */
  async tracked(): Promise<TrackedFile[]> {
    const found = await this.#found;
    if (!found) return [];
    const { objects, indexes, idBytes, inside } = found;
    this.#store.lenders.add(objects);
    // Reading the index blocks, so a question to git that is about to be asked goes first.
    await breathe();
    const indexed = indexes.flatMap((index) => readIndex(index, idBytes));
    const hasAttributes = indexed.some(({ path }) => path.endsWith(".gitattributes"));
    const files: TrackedFile[] = indexed.filter(({ path }) => path && path.startsWith(inside));
    if (inside) for (const file of files) file.path = file.path.slice(inside.length);

    const ids = files.map(({ id }) => id!);
    const [sizes, converted] = await Promise.all([
      this.#store.findSizes(ids),
      this.#findConverted(files, hasAttributes),
    ]);
    const isExposed = this.#prefix !== "" && isWithin(this.#folder, objects);
    files.forEach((file, place) => {
      // A size that differs shows a conversion, as of line ends.
      if (sizes[place] !== file.size || converted?.has(file.path)) file.id = undefined;
      if (isExposed) file.isExposed = true;
      file.path = this.#prefix + file.path;
    });
    return files;
  }

  async #find(): Promise<GitFiles | undefined> {
    const top = findRepositoryTop(this.#folder);
    if (!top) return undefined;
    const files = ["--git-path", "objects", "--git-path", "index", "--shared-index-path"];
    const [places, isIgnored] = await Promise.all([
      this.#git(["rev-parse", "--show-object-format", "--show-prefix", ...files]),
      top !== this.#folder && askGit(this.#store.env, this.#folder, "check-ignore", "--no-index", "."),
    ]);
    // A project in an ignored folder, as under a repository of dotfiles, is no part of that repository.
    if (isIgnored) return undefined;
    const [format, inside = "", ...paths] = places.toString().trimEnd().split("\n");
    const [objects = "", ...indexes] = paths.map((path) => resolve(this.#folder, path));
    return { objects, indexes, idBytes: format === "sha256" ? 32 : 20, inside };
  }

  /** The paths that have one of the `CONVERSIONS`. Asking about each file is slow, so it is spared where it can be. */
  async #findConverted(files: KnownFile[], hasAttributes: boolean): Promise<Set<string> | undefined> {
    const mayConvert =
      hasAttributes || (await askGit(this.#store.env, this.#folder, "config", "--get-regexp", "^filter\\."));
    if (!mayConvert) return undefined;
    const input = files.map(({ path }) => `${path}\0`).join("");
    const fields = splitFields(await this.#git(["check-attr", "--all", "-z", "--stdin"], { input }));
    return new Set(fields.filter((_, place) => place % 3 === 0 && CONVERSIONS.includes(fields[place + 1]!)));
  }

  #git(args: string[], call?: Parameters<typeof projectGit>[3]): Promise<Buffer> {
    return projectGit(this.#store.env, this.#folder, args, call);
  }
}
