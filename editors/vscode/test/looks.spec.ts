// Checks the panel in each kind of theme, and leaves screenshots in test-results.

import axe from "axe-core";
import { expect, patch, run, test } from "./rig";
import type { Workbench } from "./rig/workbench";

const themes = {
  light: ["Light Modern", "vscode-light"],
  contrast: ["Default High Contrast", "vscode-high-contrast"],
  dark: ["Dark Modern", "vscode-dark"],
} as const;

async function faults(code: Workbench): Promise<string[]> {
  return code.composer.evaluate(async () => {
    // The page is transparent, so the checker is told what lies behind it.
    document.documentElement.style.background = "var(--vscode-sideBar-background, var(--vscode-editor-background))";
    const { violations } = await (window as unknown as { axe: typeof axe }).axe.run({
      runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"],
    });
    const spilling = [...document.querySelectorAll("main, .scroller, .pills, .welcome")].filter(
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

test("the panel is accessible and fits, in every theme, narrow and wide", async ({ code, harness, server }, info) => {
  const shoot = (name: string) =>
    code.page.screenshot({ path: info.outputPath(`${name}.png`), animations: "disabled" });
  await code.composer.evaluate((_, source) => void (0, eval)(source), axe.source);
  expect(await faults(code)).toEqual([]);
  await shoot("welcome");

  harness.write(
    "devbox",
    "pricing.py",
    "def total(items, discount=0):\n    subtotal = sum(item.price for item in items)\n    return subtotal - discount\n",
  );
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
    { say: "A large discount made the total negative. `pricing.py:3` now stops at zero, and **all 3 tests pass**." },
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
      ...run("git push origin fix-discount", {
        sandbox_permissions: "require_escalated",
        justification: "Pushing needs the network",
        prefix_rule: ["git", "push"],
      }),
    },
  );
  await code.send("The discount test fails on devbox. Fix it.");
  await code.turnEnded();
  await code.button("Review 1 file").click();
  await expect(code.editor).toContainText("Revert");
  await shoot("readme");
  await code.send("Now the same here, then push");
  await expect(code.approvals).toBeVisible();

  for (const [name, [theme, kind]] of Object.entries(themes)) {
    server.configure("User", { "workbench.colorTheme": theme });
    await expect(code.panel.locator("body")).toContainClass(kind);
    for (const width of [250, 760]) {
      await code.resizeSidebar(width);
      await expect.poll(() => code.composer.evaluate(() => window.innerWidth)).toBeCloseTo(width, -1);
      await shoot(`${name}-${width}`);
      expect.soft(await faults(code), `${name} at ${width}`).toEqual([]);
    }
  }
  await code.resizeSidebar(420);
  await code.button("Decline and stop").click();
  await code.turnEnded(2);
});
