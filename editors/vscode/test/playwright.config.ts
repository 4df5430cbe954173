import { defineConfig } from "@playwright/test";

// One worker, so one VS Code. The time-outs only turn a hang into a failure.
export default defineConfig({
  workers: 1,
  forbidOnly: true,
  maxFailures: 3,
  timeout: 180_000,
  expect: { timeout: 45_000 },
  reporter: "list",
  outputDir: "../test-results",
  projects: [
    { name: "test", testMatch: "*.spec.ts" },
    { name: "bench", testMatch: "*.bench.ts", timeout: 600_000 },
  ],
});
