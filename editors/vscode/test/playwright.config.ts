import { defineConfig } from "@playwright/test";
import { patienceMs } from "./rig/harness";

// One worker, so one VS Code. The time-outs only turn a hang into a failure.
export default defineConfig({
  workers: 1,
  forbidOnly: true,
  maxFailures: 3,
  timeout: 180_000,
  expect: { timeout: patienceMs },
  reporter: "list",
  outputDir: "../test-results",
  projects: [
    { name: "test", testMatch: "*.spec.ts" },
    { name: "bench", testMatch: "*.bench.ts", timeout: 600_000 },
  ],
});
