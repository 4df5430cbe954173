import * as vscode from "vscode";
import { oneLine, withoutIcons } from "../text";

/** Text from elsewhere, made fit for a row of a quick pick. */
export function row(text: string): string {
  return withoutIcons(oneLine(text, 300));
}

export function separator(label: string): vscode.QuickPickItem {
  return { label, kind: vscode.QuickPickItemKind.Separator };
}

export function button(icon: string, tooltip: string): vscode.QuickInputButton {
  return { iconPath: new vscode.ThemeIcon(icon), tooltip };
}

export interface Option<T> extends vscode.QuickPickItem {
  /** Absent from a separator. */
  value?: T;
  current?: boolean;
}

/**
 * Asks for one option, starting on the current one so that a stray Enter changes nothing.
 * It resolves with the row's button, if that was pressed.
 */
export async function pick<T>(
  title: string,
  options: Option<T>[] | Promise<Option<T>[]>,
): Promise<{ value: T; button?: vscode.QuickInputButton } | undefined> {
  const picker = vscode.window.createQuickPick<Option<T>>();
  const picked = new Promise<{ value: T; button?: vscode.QuickInputButton } | undefined>((resolve) => {
    picker.onDidAccept(() => {
      const value = picker.selectedItems[0]?.value;
      if (value !== undefined) resolve({ value });
    });
    picker.onDidTriggerItemButton(({ item: { value }, button }) =>
      resolve(value === undefined ? undefined : { value, button }),
    );
    picker.onDidHide(() => resolve(undefined));
  });
  try {
    Object.assign(picker, { title, busy: true, matchOnDescription: true }).show();
    picker.items = (await options).map((option) =>
      option.current ? { ...option, description: `✓ ${option.description ?? ""}` } : option,
    );
    const current = picker.items.find((option) => option.current);
    if (current) picker.activeItems = [current];
    picker.busy = false;
    return await picked;
  } finally {
    picker.dispose();
  }
}
