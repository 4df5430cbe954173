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
