import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "../scripts/compile.ts";

const PAGES = ["*.md", "docs/*.md"].flatMap((pattern) => [...new Bun.Glob(pattern).scanSync(ROOT)]).sort();

/** The page's link targets, and the anchors that GitHub gives its headings. */
function outlineOf(path) {
  const [links, anchors] = [[], []];
  Bun.markdown.render(readFileSync(path, "utf8"), {
    link: (text, { href }) => (links.push(href), text),
    image: (text, { src }) => (links.push(src), text),
    heading: (text) => (anchors.push(anchorOf(text)), text),
  });
  return { links, anchors };
}

function anchorOf(heading) {
  return heading
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");
}

function leadsSomewhere(page, link) {
  const [file, anchor] = link.split("#");
  const target = file ? join(dirname(page), file) : page;
  return existsSync(target) && (anchor === undefined || outlineOf(target).anchors.includes(anchor));
}

test.each(PAGES)("every link in %s leads to a file, and to a heading in it", (name) => {
  const page = join(ROOT, name);
  const local = outlineOf(page).links.filter((link) => !link.startsWith("https://"));

  expect(local.filter((link) => !leadsSomewhere(page, link))).toEqual([]);
});

test("the README links to every other page", () => {
  const linked = outlineOf(join(ROOT, "README.md")).links.map((link) => join(link));

  expect(PAGES.filter((page) => !linked.includes(page))).toEqual(["README.md"]);
});
