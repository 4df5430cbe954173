// VS Code finds markup in strings that look plain. Text from models, commands and
// files goes through these on its way to the workbench.

/** For a notification, where `[label](command:…)` would become a link that runs a command. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

/** For a quick pick or the status bar, where `$(name)` would become an icon. */
export function withoutIcons(text: string): string {
  return text.replaceAll("$(", "$\u200b(");
}

/** For a command or a diff, which must not read differently from what it does. */
export function withVisibleControls(text: string): string {
  return text.replace(
    /(?![\t\n]|\r$)[\p{Cc}\p{Bidi_Control}]/gu,
    (control) => `<U+${control.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`,
  );
}

export function oneLine(text: string, limit = 120): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  return line.length > limit ? `${line.slice(0, limit).toWellFormed()}…` : line;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether two texts differ at most in line ends and in what an encoding can garble. */
export function looksSame(a: string, b: string): boolean {
  const plain = (text: string): string => text.replace(/[^\t\n -~]/g, "");
  return plain(a) === plain(b);
}
