// Checks the panel and the review page in each kind of theme, narrow and wide.

import type { FrameLocator } from "@playwright/test";
import axe from "axe-core";
import { expect, patch, run, test } from "./rig";
import type { Workbench } from "./rig/workbench";

const themes = {
  light: ["Light Modern", "vscode-light"],
  contrast: ["Default High Contrast", "vscode-high-contrast"],
  dark: ["Dark Modern", "vscode-dark"],
} as const;

const pricing = `"""What a cart costs."""

from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: int


def total(items, discount=0):
    subtotal = sum(i.price for i in items)
    return subtotal - discount


def receipt(items, discount=0):
    lines = [f"{i.name}: {i.price}" for i in items]
    return [*lines, f"Due: {total(items, discount)}"]
`;

async function useTheme(code: Workbench, [theme, kind]: readonly [string, string]): Promise<void> {
  await code.configure({ "workbench.colorTheme": theme });
  await expect(code.panel.locator("body")).toHaveAttribute("data-vscode-theme-id", theme);
  await expect(code.panel.locator("body")).toContainClass(kind);
}

async function faults(page: FrameLocator): Promise<string[]> {
  return page.locator("main").evaluate(async () => {
    // The page is transparent, so the checker is told what lies behind it.
    document.documentElement.style.background = "var(--vscode-sideBar-background, var(--vscode-editor-background))";
    const { violations } = await (window as unknown as { axe: typeof axe }).axe.run({
      runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"],
    });
    const spilling = [...document.querySelectorAll("main, .files, .scroller, .pills, .welcome")].filter(
      (box) => box.scrollWidth > box.clientWidth,
    );
    return [
      ...violations.flatMap(({ id, nodes }) =>
        nodes.map(({ target, failureSummary }) => `${id} ${target.join(" ")} ${failureSummary ?? ""}`),
      ),
      ...spilling.map((box) => `${box.className} overflows`),
    ];
  });
}

test("the panel is accessible and fits, in every theme, narrow and wide", async ({ code, harness }) => {
  await code.composer.evaluate((_, source) => void (0, eval)(source), axe.source);
  expect(await faults(code.panel)).toEqual([]);
  await code.shoot("welcome");

  harness.write("devbox", "pricing.py", pricing);
  harness.write(
    "devbox",
    "check",
    '#!/bin/sh\ngrep -q max pricing.py && echo "3 passed" && exit\necho "FAIL test_discount: -5 != 0"; echo "1 failed, 2 passed"; exit 1\n',
  );
  await harness.play(
    { think: "Reproduce it on devbox first", ...run("./check", { environment_id: "devbox" }) },
    patch(
      "devbox",
      "*** Update File: pricing.py\n@@\n-    return subtotal - discount\n+    return max(subtotal - discount, 0)",
    ),
    run("./check", { environment_id: "devbox" }),
    { say: "A large discount made the total negative. `pricing.py:14` now stops at zero, and **all 3 tests pass**." },
    {
      tool: "update_plan",
      arguments: {
        plan: [
          { step: "Find the same fault locally", status: "completed" },
          { step: "Fix and publish", status: "in_progress" },
        ],
      },
    },
    { tool: "read_file", arguments: { path: "src/cart.js" } },
    {
      say: '## Next\n\n| File | Fault |\n|---|---|\n| `src/cart.js` | no floor |\n\n```js\n// never below zero\nconst due = Math.max(total(items) - 5, 0) + "€";\n```',
      ...run("git push origin discount-fix", {
        sandbox_permissions: "require_escalated",
        justification: "Pushing needs your ssh key",
        prefix_rule: ["git", "push"],
      }),
      calls: [
        run("./deploy --staging", {
          environment_id: "devbox",
          sandbox_permissions: "require_escalated",
          justification: "It restarts the service",
        }),
      ],
    },
  );
  await code.send("The discount test fails on devbox. Fix it.");
  await code.turnEnded();
  await code.log.getByRole("link", { name: "pricing.py:14" }).click();
  await expect(code.editor).toContainText("Revert");
  await code.composer.click();
  await code.shoot("readme");
  await code.send("/diff");
  await code.reviewed("pricing.py").evaluate((_, source) => void (0, eval)(source), axe.source);
  await code.send("Now the same here, then push it");
  await expect(code.panel.locator(".queue li")).toHaveCount(2);
  await code.send("Open a pull request too");
  await expect(code.log).toContainText("Joins at the next step");

  for (const [name, theme] of Object.entries(themes)) {
    await useTheme(code, theme);
    for (const width of [250, 760]) {
      await code.resizeSidebar(width);
      await expect.poll(() => code.composer.evaluate(() => window.innerWidth)).toBeCloseTo(width, -1);
      await code.shoot(`${name}-${width}`);
      expect.soft(await faults(code.panel), `${name} at ${width}`).toEqual([]);
      expect.soft(await faults(code.review), `the review, ${name} at ${width}`).toEqual([]);
      const time = code.log.getByText(/^Worked for/).first();
      expect.soft(await time.evaluate((line) => line.scrollWidth - line.clientWidth)).toBe(0);
    }
  }
  await code.resizeSidebar(420);
  await code.button("Decline and stop").click();
  await code.turnEnded(2);
});
