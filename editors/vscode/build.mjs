// Bundles the extension and its webview into dist/, with the licences of what they contain.

import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const common = { bundle: true, minify: true, metafile: true, legalComments: "none", logLevel: "warning" };

await rm("dist", { recursive: true, force: true });
const bundles = await Promise.all([
  build({
    ...common,
    entryPoints: ["src/main.ts"],
    outdir: "dist",
    platform: "node",
    target: "node20",
    external: ["vscode"],
    keepNames: true,
  }),
  build({
    ...common,
    entryPoints: { main: "webview/main.tsx", review: "webview/review/main.tsx" },
    outdir: "dist/webview",
    target: "chrome130",
    loader: { ".ttf": "file", ".svg": "dataurl" },
  }),
]);

const inputs = bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs));
const packages = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
let notices = "";
for (const folder of [...packages].sort()) {
  for (const name of (await readdir(folder)).filter((file) => /^licen[cs]e/i.test(file))) {
    notices += `==== ${folder.split("node_modules/").at(-1)} ====\n\n${await readFile(`${folder}/${name}`, "utf8")}\n\n`;
  }
}
await writeFile("dist/third-party-licences.txt", notices);
