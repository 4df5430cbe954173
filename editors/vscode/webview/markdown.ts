// A model's Markdown as safe HTML. Three things each keep its text from acting: markdown-it
// passes no HTML through, DOMPurify allows a short list, and the page's policy loads nothing.

import DOMPurify from "dompurify";
import hljs from "highlight.js/lib/common";
import MarkdownIt from "markdown-it";
import type { FileTarget } from "../src/panel/messages";
import { fileTarget, mentionedFile, mentionedLines } from "./links";
import { view } from "./state";

/** Longer code stays plain, since highlighting blocks the page. */
const highlightLimit = 20_000;
const longBlock = 8000;
const webLink = /^(?:https?|mailto):/i;

const allowed = {
  ALLOWED_TAGS:
    "a blockquote br button code div em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: ["aria-label", "class", "data-file", "href", "start", "tabindex", "title"],
  ALLOW_DATA_ATTR: false,
};

const markdown = new MarkdownIt({ html: false, linkify: true });
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;
markdown.linkify.set({ fuzzyLink: false }); // or README.md would be a web site
markdown.validateLink = (href) => webLink.test(href) || linkedFile(href) !== undefined;

function machines(): string[] {
  return view.environments.peek().map(({ id }) => id);
}

function linkedFile(href: string): FileTarget | undefined {
  return fileTarget(markdown.normalizeLinkText(href), machines());
}

function openLink(href: string): string {
  if (webLink.test(href)) return `<a href="${escapeHtml(href)}" title="${escapeHtml(href)}">`;
  const file = linkedFile(href);
  return file ? openFileLink(file) : "<a>";
}

function openFileLink(file: FileTarget): string {
  return `<a href="#" data-file="${escapeHtml(JSON.stringify(file))}" title="Open ${escapeHtml(file.path)}">`;
}

rules.link_open = (tokens, index) => openLink(String(tokens[index]?.attrGet("href")));

// Loading an image would tell its server whatever the model put in the address.
rules.image = (tokens, index) => {
  const image = tokens[index];
  return `${openLink(String(image?.attrGet("src")))}Image: ${escapeHtml(image?.content ?? "")}</a>`;
};

// A cell keeps a readable width, and the table scrolls.
for (const tag of ["th", "td"]) {
  rules[`${tag}_open`] = () => `<${tag}><div class="cell">`;
  rules[`${tag}_close`] = () => `</div></${tag}>`;
}
rules.table_open = () => `<table tabindex="0">`;

rules.code_inline = (tokens, index) => {
  const code = tokens[index]?.content ?? "";
  const html = `<code>${escapeHtml(code)}</code>`;
  const file = tokens[index - 1]?.type !== "link_open" && mentionedFile(code, machines());
  return file ? `${openFileLink(file)}${html}</a>` : html;
};

// Text outside links becomes prose, in which prices.ts:2 is one.
markdown.core.ruler.push("file_links", ({ tokens }) => {
  for (const { children } of tokens) {
    let inLink = false;
    for (const token of children ?? []) {
      if (token.tag === "a") inLink = token.nesting > 0;
      else if (token.type === "text" && !inLink) token.type = "prose";
    }
  }
});
rules.prose = (tokens, index) =>
  mentionedLines(tokens[index]?.content ?? "", machines())
    .map(({ text, file }) => (file ? `${openFileLink(file)}${escapeHtml(text)}</a>` : escapeHtml(text)))
    .join("");

rules.fence = rules.code_block = (tokens, index) => {
  const { info = "", content = "" } = tokens[index] ?? {};
  const language = info.trim().split(/\s/)[0] ?? "";
  const known = content.length <= highlightLimit && hljs.getLanguage(language);
  return (
    `<div class="code"><div class="code-head"><span>${escapeHtml(language)}</span>` +
    `<button class="icon-button codicon codicon-copy" aria-label="Copy code" title="Copy code"></button></div>` +
    `<pre tabindex="0"><code>${known ? hljs.highlight(content, { language }).value : escapeHtml(content)}</code></pre></div>`
  );
};

function toHtml(text: string): string {
  return DOMPurify.sanitize(markdown.render(text), allowed);
}

/** Renders a growing text as a list of HTML pieces, in time that grows no faster than the text. */
export class StreamedMarkdown {
  /** The blocks that can no longer change, which end at `endedAt`. */
  private readonly ended: string[] = [];
  private endedAt = 0;
  /** The blocks after those, as they stood when the text was `parsed`. */
  private open = "";
  private parsed = "";

  render(text: string): string[] {
    // A long block is parsed again only when it has grown by an eighth. Meanwhile its end is plain.
    const size = this.parsed.length - this.endedAt;
    if (size < longBlock || text.length - this.parsed.length > size / 8) this.parse(text);
    const rest = text.slice(this.parsed.length);
    return [...this.ended, this.open, ...(rest ? [`<p class="unparsed">${escapeHtml(rest)}</p>`] : [])];
  }

  /** Renders the final text in one piece, so that references resolve, unless that would block the page. */
  finish(text: string): string[] {
    if (text.length < 4 * longBlock || !text.startsWith(this.parsed)) return [toHtml(text)];
    this.parse(text);
    return [...this.ended, this.open];
  }

  private parse(text: string): void {
    const open = text.slice(this.endedAt);
    // The last block may yet turn out to belong to the one before, as "1" does once it is "1. x".
    const blocks = markdown.parse(open, {}).filter(({ level, nesting, map }) => level === 0 && nesting >= 0 && map);
    const ended = open.split(/(?<=\n)/, blocks.at(-2)?.map?.[0] ?? 0).join("");
    if (ended) this.ended.push(toHtml(ended));
    this.endedAt += ended.length;
    this.open = toHtml(text.slice(this.endedAt));
    this.parsed = text;
  }
}
