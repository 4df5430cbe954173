import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, patch, run, test } from "./rig";
import { required } from "./rig/harness";
import type { Workbench } from "./rig/workbench";

const node = (code: Workbench, text: string | RegExp) =>
  code.page.getByRole("tree", { name: "Machines" }).getByRole("treeitem").filter({ hasText: text });

test("a machine is added with no restart, and shows its status, mirror, ports and jobs", async ({
  code,
  harness,
  server,
}) => {
  const [sidecars, home] = [server.sidecars(), join(server.folder, "far")];
  const files = ["environments.toml", "projects.toml"].map((name) => join(harness.layout.home, name));
  const environments = readFileSync(files[0] ?? "", "utf8");
  mkdirSync(home);
  await code.button("Add").click();
  await code.pick("Program");
  writeFileSync(join(home, "start"), `echo $$ >pid; exec ${required("AGENT_SIDECAR_TEST_BINARY")} exec-server`);
  const program = `env -C ${home} HOME=${home} AGENT_SIDECAR_HOME=${home}/state sh start`;
  for (const typed of ["false", program]) {
    await code.answer("Add a machine", typed);
    await code.answer(/name/, "far");
    await code.pick("Mirror this folder");
    if (typed === program) break;
    await expect(code.picker).toContainText("far was not added");
    await expect(code.panel.locator(".welcome .machine")).toHaveText(["local", "devbox"]);
  }
  await expect(code.button(/^Environments:.*far/)).toBeVisible();
  expect(sidecars).toEqual(expect.arrayContaining(server.sidecars())); // an earlier test's may have ended

  await code.button(/^Environments:/).click();
  await code.row("devbox").getByRole("checkbox").check();
  await code.picker.getByRole("button", { name: "OK" }).click();
  await expect(code.button(/^Environments:.*devbox/)).toBeVisible();
  const forward = { tool: "forward_port", arguments: { environment_id: "far", port: 39_517 } };
  await harness.play(
    run("tail -f /dev/null", { environment_id: "devbox", detach: true, yield_time_ms: 250 }),
    forward,
    { say: "Up." },
  );
  await code.send("start it");
  await code.button("Allow").click();
  await code.turnEnded();
  await code.send("/machines");
  await expect(node(code, /^far/)).toContainText(/ready · mirror/);
  await code.shoot("machines");
  const [job, port] = [node(code, /tail -f.*job/), node(code, /Port 39517/)];
  const stop = async (row: typeof job) => {
    await row.hover();
    await row.getByRole("button", { name: "Stop" }).click();
  };
  // A row's buttons work while a slow machine holds up the list.
  await expect(port).toBeVisible();
  const far = Number(readFileSync(join(home, "pid"), "utf8"));
  process.kill(far, "SIGSTOP");
  try {
    await stop(job);
    await expect(job).toBeHidden();
    await stop(port);
  } finally {
    process.kill(far, "SIGCONT");
  }
  await expect(port).toBeHidden();
  await node(code, /^far/).hover();
  await node(code, /^far/)
    .getByRole("button", { name: /^Forward a Port/ })
    .click();
  const address = code.picker.locator(".quick-input-box input");
  await expect(address).toHaveValue("far:");
  await code.page.keyboard.type("3000");
  await expect(address).toHaveValue("far:3000");
  await code.page.keyboard.press("Escape");
  await node(code, /^far/).hover();
  await node(code, /^far/)
    .getByRole("button", { name: /^Remove Machine/ })
    .click();
  await code.confirm("Everywhere");
  await expect(node(code, /^far/)).toBeHidden();
  files.forEach((file, index) => writeFileSync(file, index === 0 ? environments : ""));
  await code.icon.click();
});

test("the routes by ssh, to a container and to a pod each run their own client", async ({ code, harness, server }) => {
  const [environments, projects] = [
    join(harness.layout.home, "environments.toml"),
    join(harness.layout.home, "projects.toml"),
  ];
  const before = readFileSync(environments, "utf8");
  const home = join(server.folder, "reached");
  mkdirSync(join(home, "app"), { recursive: true });
  // Each stands in for its client, and leads to a shell in that folder. The suites of ssh and containers use the real ones.
  const standIn = `case $* in
    -G*) ;;
    --version) echo Docker version 28 ;;
    context* | config*) echo default ;;
    *inspect*) echo 0123 running app-1 ;;
    *) echo "$*" >"$0.args"; cd ${home} && exec env -i PATH=/usr/bin:/bin HOME=${home} sh ;;
  esac`;
  const routes = [
    ["SSH", "me@far-host", "far-host", "ssh", /-- me@far-host sh/],
    ["Container", "app-1", "app-1", "docker", /exec --interactive 0123 sh/],
    ["Kubernetes pod", "web-0", "web-0", "kubectl", /exec --stdin web-0 -- sh/],
  ] as const;
  // This sidecar's PATH has no real client.
  const bin = join(server.folder, "clients");
  mkdirSync(bin);
  const script = (name: string, text: string) =>
    writeFileSync(join(bin, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  for (const [, , , client] of routes) script(client, standIn);
  for (const program of ["sh", "env"]) symlinkSync(`/usr/bin/${program}`, join(bin, program));
  script("sidecar", `PATH=${bin} exec ${required("AGENT_SIDECAR_TEST_BINARY")} "$@"`);
  const restartWith = async (settings: object) => {
    await code.configure(settings);
    await code.switchThread(() => code.toasts.getByRole("button", { name: "Restart" }).click());
  };
  await restartWith({ "agentSidecar.path": join(bin, "sidecar") });

  for (const [route, typed, name, client, args] of routes) {
    await code.button("Add").click();
    await code.pick(route);
    await code.answer("Add a machine", typed);
    await expect(code.picker.locator(".quick-input-title")).toHaveText(/name/);
    await expect(code.picker.locator(".quick-input-box input")).toHaveValue(name);
    await code.page.keyboard.press("Enter");
    await code.pick("A folder that is there");
    await code.picker.getByPlaceholder("~/src/app").fill("~/app");
    await code.page.keyboard.press("Enter");
    await expect(code.notice).toContainText(name);
    await expect(code.composer).toBeFocused();
    expect(readFileSync(join(bin, `${client}.args`), "utf8")).toMatch(args);
  }
  await harness.play(...routes.map(([, , name]) => run("pwd", { environment_id: name })), { say: "All there." });
  await code.send("where are they?");
  await code.turnEnded();
  await expect(code.log.locator(".output")).toHaveText(routes.map(() => join(home, "app")));
  writeFileSync(environments, before);
  writeFileSync(projects, "");
  await code.newThread();
  await restartWith({});
});

test("a remote file is browsed, edited and saved, also while the agent changes it", async ({ code, harness }) => {
  const middle = "-\n".repeat(8);
  const onDisk = () => harness.read("devbox", "a/remote.txt");
  harness.write("devbox", "a/remote.txt", `first\n${middle}last\n`);
  await code.send("/machines");
  for (const text of [/^Files/, /^a$/, "remote.txt"]) await node(code, text).click();
  await code.editor.getByText("first").click();
  await code.page.keyboard.press("Home");
  await code.page.keyboard.type("my ");
  await code.icon.click();
  await harness.play(patch("devbox", "*** Update File: a/remote.txt\n-last\n+the end"), { say: "Edited." });
  await code.send("change the end");
  await code.turnEnded();
  await expect(code.editor).toContainText(/my\sfirst.*the\send/);
  await code.command("File: Save");
  await expect.poll(onDisk).toBe(`my first\n${middle}the end\n`);

  await code.configure({ "files.autoSave": "afterDelay", "files.autoSaveDelay": 50 });
  await harness.play(
    { ...patch("devbox", "*** Update File: a/remote.txt\n-the end\n+THE END"), hold: "race" },
    { say: "Edited." },
  );
  await code.send("shout it");
  await code.editor.getByText(/my\sfirst/).click();
  await code.page.keyboard.press("End");
  await harness.release("race");
  await expect.poll(onDisk, { intervals: [1] }).toContain("THE END");
  await code.page.keyboard.type(" and more", { delay: 30 });
  await expect.poll(onDisk).toBe(`my first and more\n${middle}THE END\n`);
  await expect(code.tab).not.toHaveClass(/dirty/);
  await code.turnEnded(2);
  await code.configure({});

  writeFileSync(harness.path("devbox", "a/remote.txt"), Buffer.from("caf\xe9\n", "latin1"));
  await code.page.keyboard.type("!");
  await code.page.keyboard.press("Control+s");
  await code.confirm("Overwrite");
  await expect.poll(onDisk).toContain("and more!");
});

test("on a dead machine no card spins, and End, Review and Undo say so", async ({ code, harness }) => {
  const waiting = run("tail -f /dev/null", { environment_id: "devbox", yield_time_ms: 250 });
  await harness.play(patch("devbox", "*** Add File: doomed.txt\n+text"), waiting, { say: "Running." });
  await code.send("start");
  const end = await code.turnEnded();
  await harness.call("stop", { environmentId: "devbox", kill: true });

  await expect(code.log.locator(".outcome")).toHaveText("not connected");
  await expect(code.log.locator(".spin")).toHaveCount(0);
  await code.button("End").click();
  await expect(code.log.locator(".command")).toContainText("devbox does not answer");
  const busy = await code.button(/^Review/, end).evaluate(async (button: HTMLElement) => {
    button.click();
    await Promise.resolve(); // it is drawn in a microtask
    return button.ariaBusy;
  });
  expect(busy).toBe("true");
  await expect(code.notice).toContainText("shown as the agent left them");
  await code.button("Undo this turn's changes").click();
  await expect(code.log.locator(".undo")).toContainText(/doomed\.txt on devbox was left as it is/);
  await harness.call("start", { environmentId: "devbox" });
  await expect(code.button("Environments: local + devbox")).toBeVisible();
});
