import { expect, test } from "bun:test";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { diffProject } from "../../src/workspace/review.ts";
import { Project, treeOf } from "./project.ts";

const lines = ({ patch }) => patch.match(/^[+-]\w+$/gm);

test("the diff has staged, unstaged and untracked changes, without denied files, and runs and writes nothing", async () => {
  using project = new Project({
    a: "a\n",
    gone: "gone\n",
    ".env": "old\n",
    ".gitignore": "*.log\n",
    ".gitattributes": "* filter=f diff=f\n",
  });
  project.commit();
  expect(await diffProject(project.box.env, project.workspace)).toEqual({ patch: "", files: [], denied: [] });
  project.save("staged", "staged\n");
  project.git("add", "staged");
  for (const [path, text] of [
    ["a", "b"],
    ["new/ü", "new"],
    [".env", "secret"],
    ["x.log", "log"],
  ])
    project.save(path, `${text}\n`);
  rmSync(project.at("gone"));
  for (const name of ["filter.f.clean", "diff.f.textconv", "diff.external"]) project.git("config", name, "touch ran #");
  project.git("config", "filter.f.required", "true");
  const repository = treeOf(project.at(".git"));

  const diff = await diffProject(project.box.env, project.workspace, {
    isDenied: (path) => path === project.at(".env"),
  });
  expect(diff).toMatchObject({ files: ["a", "gone", "new/ü", "staged"], denied: [".env"] });
  expect(lines(diff)).toEqual(["-a", "+b", "-gone", "+new", "+staged"]);
  expect([treeOf(project.at(".git")), existsSync(project.at("ran"))]).toEqual([repository, false]);
});

test("a base gives the changes since the history left it, and is never an option", async () => {
  using project = new Project({ a: "a\n" });
  project.commit();
  const commit = (path) => (
    project.save(path, `${path}\n`),
    project.git("add", "."),
    project.git("commit", "-m", path)
  );
  project.git("checkout", "-b", "base");
  commit("theirs");
  project.git("checkout", "-");
  commit("ours");
  expect(lines(await diffProject(project.box.env, project.workspace, { base: "base" }))).toEqual(["+ours"]);
  for (const base of ["nothing", "--output=x", "HEAD:a", "HEAD..base"]) {
    await expect(diffProject(project.box.env, project.workspace, { base })).rejects.toMatchObject({ code: "usage" });
  }
});

test("without a commit all is new, and without a repository there is no diff", async () => {
  using project = new Project({ a: "a\n" });
  await expect(diffProject(project.box.env, project.workspace)).rejects.toMatchObject({ code: "usage" });
  project.git("init");
  expect(lines(await diffProject(project.box.env, project.workspace))).toEqual(["+a"]);
});

test.if(process.platform === "linux")("a denied file is left out even if its name is not UTF-8", async () => {
  using project = new Project({ a: "a\n", "b.txt": "b\n", "*.txt": "secret\n" });
  project.git("init");
  writeFileSync(Buffer.from(project.at("café.pem"), "latin1"), "secret\n");
  const isDenied = (path) => /\.pem$|\*/.test(path);
  expect(lines(await diffProject(project.box.env, project.workspace, { isDenied }))).toEqual(["+a", "+b"]);
});
