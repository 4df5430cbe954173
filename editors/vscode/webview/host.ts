// The page's line to the extension.

import type { Actions, Call, ToPanel } from "../src/panel/messages";

type Result<A extends keyof Actions> = ReturnType<Actions[A]>;

export const api = acquireVsCodeApi();
const awaited = new Map<number, PromiseWithResolvers<unknown>>();
let lastId = 0;

/** Asks the extension for something. If that fails, the extension has told the user. */
export function ask<A extends keyof Actions>(action: A, ...args: Parameters<Actions[A]>): Promise<Result<A>> {
  const reply = Promise.withResolvers<unknown>();
  awaited.set(++lastId, reply);
  api.postMessage({ id: lastId, action, args } satisfies Call);
  return reply.promise as Promise<Result<A>>;
}

/** Like `ask`, where the outcome changes nothing here. */
export function act<A extends keyof Actions>(action: A, ...args: Parameters<Actions[A]>): void {
  ask(action, ...args).catch(ignore);
}

/** Like `act`, for a control that shows that it is at work. It never fails. */
export async function attempt<A extends keyof Actions>(action: A, ...args: Parameters<Actions[A]>): Promise<void> {
  await ask(action, ...args).catch(ignore);
}

export function ignore(): void {
  // The extension reports failures.
}

export function settle({ id, result, error }: Extract<ToPanel, { type: "reply" }>): void {
  const reply = awaited.get(id);
  awaited.delete(id);
  if (error === undefined) reply?.resolve(result);
  else reply?.reject(new Error(error));
}
