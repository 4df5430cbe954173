// Tells a file's name from other text.

import type { FileTarget } from "../src/panel/messages";

/** `path`, `machine:path`, and either with `:12`, `:12:3`, `:12-20` or `#L12`. */
const reference =
  /^(?:(?<machine>[\w.-]+):(?!\d+(?:[-:]\d+)?$))?(?<path>[^:#]+)(?:(?::|#L)(?<line>\d+)(?:[-:C]L?\d+)?)?$/;

/** Without a folder or a line, only these tell `main.go` from `fmt.Println`. */
const extensions = new Set(
  "c cc cpp cs css go h hpp html java js json jsx kt lua md mod php py rb rs sh sql swift toml ts tsx txt xml yaml yml".split(
    " ",
  ),
);

/** Returns the file that a link's target names. Other schemes name none. */
export function fileTarget(text: string, machines: string[]): FileTarget | undefined {
  const { machine, path, line } = reference.exec(text.replace(/^file:\/\/(?=\/)/, ""))?.groups ?? {};
  if (!path || (machine && !machines.includes(machine))) return undefined;
  return { path, ...(machine && { environmentId: machine }), ...(Number(line) > 0 && { line: Number(line) }) };
}

/** Returns the file that a span of code names, if it looks like nothing else. */
export function mentionedFile(code: string, machines: string[]): FileTarget | undefined {
  const target = code.length < 500 && /^[\p{L}\p{N}_@+./:#-]+$/u.test(code) ? fileTarget(code, machines) : undefined;
  const extension = target && /[^/]\.([a-z]\w*)$/.exec(target.path)?.[1];
  return extension && (extensions.has(extension) || target.path.includes("/")) ? target : undefined;
}

/** Cuts prose into pieces, of which those that name a file and a line have their target. Without one, Node.js would be a file. */
export function mentionedLines(prose: string, machines: string[]): { text: string; file?: FileTarget }[] {
  const pieces: ReturnType<typeof mentionedLines> = [];
  let end = 0;
  for (const { 0: word, index } of prose.matchAll(/[\p{L}\p{N}_@+./:#-]+/gu)) {
    const text = /^.*\d(?=[.:]*$)/.exec(word)?.[0] ?? ""; // less what ends the sentence
    const file = text ? mentionedFile(text, machines) : undefined;
    if (!file?.line) continue;
    pieces.push({ text: prose.slice(end, index) }, { text, file });
    end = index + text.length;
  }
  return [...pieces, { text: prose.slice(end) }];
}
