// What a user does in the window.

import { expect, test, type FrameLocator, type Locator, type Page } from "@playwright/test";
import type { CodeServer } from "./codeServer";
import { patienceMs } from "./harness";

export class Workbench {
  readonly panel: FrameLocator;
  readonly composer: Locator;
  readonly review: FrameLocator;
  readonly log: Locator;
  readonly approvals: Locator;
  readonly icon: Locator;
  readonly newThreadButton: Locator;
  readonly status: Locator;
  readonly picker: Locator;
  readonly toasts: Locator;
  /** The text editor in front, or the right side of a diff. */
  readonly editor: Locator;
  private settings = "{}";
  private configurations = 0;

  constructor(
    readonly page: Page,
    private readonly server: CodeServer,
  ) {
    const ours = 'iframe.webview[src*="extensionId=agent-sidecar.agent-sidecar"]';
    this.panel = page.frameLocator(`${ours}[src*="purpose=webviewView"]`).frameLocator("#active-frame");
    this.review = page.frameLocator(`${ours}:not([src*="purpose=webviewView"])`).frameLocator("#active-frame");
    this.composer = this.panel.getByRole("textbox", { name: "Message" });
    this.log = this.panel.getByRole("log");
    this.approvals = this.panel.getByRole("region", { name: /^Approval/ });
    this.icon = page.locator(".activitybar").getByRole("tab", { name: /^Agent/ });
    this.newThreadButton = page.locator('.title-actions [aria-label="New Thread"]');
    this.status = page.locator('[id="agent-sidecar.agent-sidecar.status"]');
    this.picker = page.locator(".quick-input-widget");
    this.toasts = page.locator(".notifications-toasts");
    this.editor = page
      .locator(
        ".editor-group-container.active .editor-instance .monaco-editor:not(.original-in-monaco-diff-editor):not(.gutter)",
      )
      .last();
  }

  /** Replaces the machine's settings until the test ends. The window's title tells when it has read them. */
  async configure(settings: object): Promise<void> {
    if (JSON.stringify(settings) === this.settings) return;
    this.settings = JSON.stringify(settings);
    const title = `checkout ${++this.configurations}`;
    // VS Code misses a write while it sets up its watch on the file.
    await expect(async () => {
      this.server.writeSettings({ ...settings, "window.title": title });
      await this.page.waitForFunction((title) => document.title.endsWith(title), title, { timeout: 3000 });
    }).toPass({ timeout: patienceMs });
  }

  /** Leaves a screenshot in test-results, if they are asked for. */
  async shoot(name: string): Promise<void> {
    if (process.env.SCREENSHOTS)
      await this.page.screenshot({ path: test.info().outputPath(`${name}.png`), animations: "disabled" });
  }

  button(name: string | RegExp, within: Locator | FrameLocator = this.panel): Locator {
    return within.getByRole("button", { name, exact: true });
  }

  row(text: string | RegExp): Locator {
    return this.picker.locator(".monaco-list-row").filter({ hasText: text });
  }

  async pick(text: string | RegExp): Promise<void> {
    await this.row(text).first().locator(".label-name").first().click();
  }

  /** Waits for the input box with that title, and answers it. */
  async answer(title: string | RegExp, text: string): Promise<void> {
    await expect(this.picker.locator(".quick-input-list")).toBeHidden(); // the list before it may have the same title
    await expect(this.picker.locator(".quick-input-title")).toHaveText(title);
    await this.picker.locator(".quick-input-box input").fill(text);
    await this.page.keyboard.press("Enter");
  }

  confirm(choice: string): Promise<void> {
    return this.page.getByRole("dialog").getByRole("button", { name: choice }).click();
  }

  /** A Keep, a Revert or another link above a change. */
  lens(title: string | RegExp, within = this.editor): Locator {
    return within.locator(".codelens-decoration").getByText(title, { exact: true });
  }

  /** A file on the review page. */
  reviewed(name: string): Locator {
    return this.review.getByRole("region", { name });
  }

  /** What the panel says above the composer. */
  get notice(): Locator {
    return this.panel.locator(".banners .banner").first();
  }

  async pressRowButton(text: string, name: string): Promise<void> {
    await this.row(text).first().hover();
    await this.row(text).first().getByRole("button", { name }).click();
  }

  private async quickOpen(query: string, label: string): Promise<void> {
    const match = this.picker.locator(".monaco-list-row .label-name").getByText(label, { exact: true }).first();
    await this.page.locator(".command-center-center").click();
    // The first search may be answered from a list of files that was made before this one was.
    await expect(async () => {
      await this.picker.getByRole("textbox").clear();
      await this.picker.getByRole("textbox").fill(query);
      await match.waitFor({ timeout: 2000 });
    }).toPass({ timeout: patienceMs });
    // A row that is drawn anew between the press and the release gets no click.
    const box = this.picker.locator(".quick-input-box input");
    const isAsking = async (): Promise<boolean> => (await box.isVisible()) && (await box.inputValue()) === query;
    await expect(async () => {
      if (await isAsking()) await match.click({ timeout: 2000 });
      expect(await isAsking()).toBe(false);
    }).toPass({ timeout: patienceMs });
  }

  command(title: string): Promise<void> {
    return this.quickOpen(`>${title}`, title);
  }

  /** Returns once the extension has heard of all that was done in the window. */
  async catchUp(): Promise<void> {
    await this.command("Agent: Running Commands…");
    await expect(this.picker).toContainText("No commands are running");
    await this.picker.getByRole("textbox").press("Escape");
    await expect(this.picker).toBeHidden();
  }

  async openFile(name: string): Promise<void> {
    await this.quickOpen(name, name);
    await expect(this.tab).toContainText(name);
    await this.editor.locator(".view-line").first().waitFor();
  }

  async closeEditors(): Promise<void> {
    const tabs = this.page.locator(".editor-group-container .tab");
    // A save reaches the disk before its tab hears of it, and an unsaved tab would ask.
    await expect(tabs.and(this.page.locator(".dirty"))).toHaveCount(0);
    await expect(async () => {
      for (let left = await tabs.count(); left > 0; left--)
        await tabs.last().click({ button: "middle", timeout: 2000 });
      expect(await tabs.count()).toBe(0);
    }).toPass({ timeout: patienceMs });
  }

  get tab(): Locator {
    return this.page.locator(".editor-group-container.active .tab.active");
  }

  /** Does something that leads to another thread, and waits until that is shown. */
  async switchThread(action: () => Promise<void>): Promise<void> {
    const main = this.panel.getByRole("main");
    const previous = (await main.getAttribute("data-thread")) ?? "";
    await action();
    await expect(main).not.toHaveAttribute("data-thread", previous);
  }

  async newThread(): Promise<void> {
    await this.switchThread(() => this.newThreadButton.click());
    await expect(this.composer).toBeFocused();
  }

  async send(text: string): Promise<void> {
    await this.composer.fill(text);
    await this.composer.press("Enter");
  }

  /** Waits until the thread's `count`th turn has ended, and returns the line under it. */
  async turnEnded(count = 1): Promise<Locator> {
    await expect(this.log.locator(".end")).toHaveCount(count);
    await expect(this.button("Stop")).toBeHidden();
    return this.log.locator(".end").last();
  }

  async setPermission(label: string): Promise<void> {
    await this.button(/^Permissions:/).click();
    await this.pick(label);
    await expect(this.button(new RegExp(`^Permissions:.*(${label}|Full access)`))).toBeVisible();
  }

  /** Restarts the sidecar, and waits for the new one's thread. It takes a thread with no turn to tell that by. */
  restartAfresh(): Promise<void> {
    return this.switchThread(() => this.command("Agent: Restart"));
  }

  async reload(): Promise<void> {
    await this.page.reload();
    await this.composer.waitFor();
  }

  async resizeSidebar(width: number): Promise<void> {
    const box = await this.page.locator(".part.sidebar").boundingBox();
    if (!box) throw new Error("the side bar is hidden");
    await this.page.mouse.move(box.x + box.width, box.y + 20);
    await this.page.mouse.down();
    await this.page.mouse.move(box.x + width, box.y + 20, { steps: 4 });
    await this.page.mouse.up();
  }
}
