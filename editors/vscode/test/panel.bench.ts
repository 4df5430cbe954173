// How responsive the panel stays. It prints figures and judges none of them.

import { expect, test } from "./rig";
import type { Workbench } from "./rig/workbench";

interface Probe {
  gaps: number[];
  keys: number[];
}

/** Runs some work and reports the gaps between the panel's frames, and how long keys took to show. */
async function measure(code: Workbench, name: string, work: () => Promise<void>): Promise<void> {
  const probe = await code.composer.evaluateHandle((composer): Probe => {
    const probe: Probe = { gaps: [], keys: [] };
    let last = performance.now();
    const frame = (): void => {
      probe.gaps.push(performance.now() - last);
      last = performance.now();
      requestAnimationFrame(frame);
    };
    frame();
    composer.addEventListener("keydown", ({ timeStamp }) =>
      requestAnimationFrame(() => probe.keys.push(performance.now() - timeStamp)),
    );
    return probe;
  });
  const start = performance.now();
  await work();
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  const { gaps, keys } = await probe.jsonValue();
  console.log(`${name}: ${seconds} s; frame gap ${spread(gaps)}; key to frame ${spread(keys)}`);
}

function spread(samples: number[]): string {
  const sorted = samples.toSorted((a, b) => a - b);
  const at = (share: number): string => (sorted[Math.floor(share * (sorted.length - 1))] ?? NaN).toFixed(0);
  return sorted.length > 0
    ? `median ${at(0.5)}, p95 ${at(0.95)}, worst ${at(1)} ms (n=${sorted.length})`
    : "not measured";
}

test("a 2,000-item thread, and 20,000 deltas at its end", async ({ code, harness }) => {
  const typeUntil = async (text: string): Promise<void> => {
    const state = { done: false };
    const ended = code.log
      .locator(".agentMessage:has(+ .end:last-child) p:last-child", { hasText: text })
      .waitFor({ timeout: 0 });
    void ended.then(() => (state.done = true));
    while (!state.done) await code.page.keyboard.type("x", { delay: 50 });
    await expect(code.composer).toHaveValue(/^x+$/);
  };
  await measure(code, "at rest", () => code.composer.pressSequentially("x".repeat(40), { delay: 50 }));

  const read = { tool: "read_file", arguments: { path: "README.md" } };
  const step = {
    say: "Reading **more** of `README.md`:\n\n```js\nconst a = 1;\n```",
    ...read,
    calls: Array.from({ length: 8 }, () => read),
  };
  await harness.play(...Array.from({ length: 200 }, () => step), { say: "All read." });
  await code.send("two thousand items");
  await measure(code, "2,000 items arriving", () => typeUntil("All read."));

  await code.newThread();
  await measure(code, "reopening them", async () => {
    await code.button(/^two thousand items/).click();
    await expect(code.log).toContainText("All read.");
  });

  const shapes = { "one paragraph": "word{{n}} ", "20,000 paragraphs": "**word{{n}}** `code`\n\n" };
  for (const [shape, say] of Object.entries(shapes)) {
    await harness.play({ say, repeat: 20_000, rate: 2000, ...read }, { say: `Sent ${shape}.` });
    await code.send("twenty thousand deltas");
    await measure(code, `20,000 deltas, ${shape}`, () => typeUntil(`Sent ${shape}.`));
  }
});
