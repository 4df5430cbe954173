import * as vscode from "vscode";
import { oneLine, withoutIcons, withoutLinks } from "../text";
import { present, type Manner } from "./present";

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

export interface Picked<T> {
  value: T;
  /** The row's button, if that was pressed. */
  button?: vscode.QuickInputButton;
}

/** Asks for one option, starting on the current one so that a stray Enter changes nothing. */
export function pick<T>(
  title: string,
  options: Option<T>[] | Promise<Option<T>[]>,
  manner?: Manner<Picked<T>>,
): Promise<Picked<T> | undefined> {
  const picker = Object.assign(vscode.window.createQuickPick<Option<T>>(), {
    title,
    busy: true,
    matchOnDescription: true,
  });
  const fill = (known: Option<T>[]): void => {
    picker.items = known.map((option) =>
      option.current ? { ...option, description: `✓ ${option.description ?? ""}` } : option,
    );
    const current = picker.items.find((option) => option.current);
    if (current) picker.activeItems = [current];
    picker.busy = false;
  };
  return present(
    picker,
    (answer, fail) => {
      picker.onDidAccept(() => {
        const value = picker.selectedItems[0]?.value;
        if (value !== undefined) answer({ value });
      });
      picker.onDidTriggerItemButton(({ item: { value }, button }) => value !== undefined && answer({ value, button }));
      Promise.resolve(options).then(fill, fail);
    },
    manner,
  );
}

interface Question extends Pick<
  vscode.InputBoxOptions,
  "title" | "prompt" | "value" | "valueSelection" | "placeHolder" | "password"
> {
  /** Why the last answer failed. */
  failure?: string | undefined;
  /** Returns what is wrong with an answer, if anything. */
  check?: (text: string) => string | undefined;
  step?: boolean;
}

/** Asks for a line of text, which it trims. */
export function askText({ failure, check, step = false, ...question }: Question): Promise<string | undefined> {
  const box = Object.assign(vscode.window.createInputBox(), {
    title: question.title,
    prompt: withoutLinks(question.prompt ?? ""),
    value: question.value ?? "",
    valueSelection: question.valueSelection,
    placeholder: question.placeHolder,
    password: question.password ?? false,
    validationMessage: failure && withoutLinks(oneLine(failure, 500)),
    ignoreFocusOut: step, // the answer may have to be copied from elsewhere
  });
  return present<string>(
    box,
    (answer) => {
      box.onDidChangeValue((text) => text !== question.value && (box.validationMessage = undefined));
      box.onDidAccept(() => {
        box.validationMessage = check?.(box.value.trim());
        if (!box.validationMessage) answer(box.value.trim());
      });
    },
    { step },
  );
}

export function required(what: string): (text: string) => string | undefined {
  return (text) => (text ? undefined : `Type ${what}.`);
}
