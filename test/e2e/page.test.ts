import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import { HAS_CHROMIUM, launchBrowser } from "../page/browser.ts";
import { until, useCluster } from "../support/local-cluster.ts";

const configWith = (machineType: string) => `
slurm_cluster_name: lab
region: us-central1
budgets: [{account: ml, limit: 500}]
nodeset:
  cpu: {machine_type: ${machineType}, node_count_dynamic_max: 2, hourly_cost: 1.5}
  warm: {machine_type: n2-standard-2, node_count_dynamic_max: 1, hourly_cost: 1, warm_spares: 1}
partitions:
  cpu: {partition_nodeset: [cpu]}
  warm: {partition_nodeset: [warm]}
`;
const JOB_NAME = "<i>`id`</i>";

(HAS_CHROMIUM ? describe : describe.skip)("the status page of a local cluster, in Chromium", function () {
  let browser: Browser;
  let page: Page;
  let job: string;
  const errors: string[] = [];
  after(() => browser?.close());
  const cluster = useCluster(this);

  /** Moves the page's clock on to its next refresh whenever it is idle, until it shows the text. */
  async function see(selector: string, hasText: string | RegExp) {
    await until(`${selector} shows ${hasText}`, async () => {
      if (await page.locator(selector, { hasText }).first().isVisible()) return true;
      if (asking === 0) await page.clock.fastForward(15_000);
      return false;
    }).catch(async (error: Error) => assert.fail(`${error.message}:\n${await page.locator("body").innerText()}`));
  }
  let asking = 0;

  before(async () => {
    await cluster().up(configWith("n2-standard-2"), "--sync-seconds", "2", "--boot-seconds", "0");
    job = await cluster().submitHeld("cpu", "--account=ml", `--job-name=${JOB_NAME}`, "--nodelist=lab-cpu-0");
    await cluster().untilBegun(job);
    browser = await launchBrowser();
    page = await browser.newPage({ viewport: { width: 375, height: 667 } });
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("request", () => asking++);
    page.on("requestfinished", () => asking--);
    page.on("requestfailed", () => asking--);
    await page.clock.install();
    await page.goto(await cluster().run("printenv", "SLURMBURST_API"));
  });
  afterEach(() => assert.deepEqual(errors, []));

  it("shows the job's node, the spare, the budget and the plot, at a phone's width", async () => {
    await see(".tile", "lab-cpu-0busy");
    await see(".tile", "lab-warm-0idle, spare");
    await see("#headline", "Running2");
    await see("#bursts bdi", JOB_NAME);
    await see("#budgets", /account ml[\d.]+ of 500\.00/);
    await see("#trend", /Nodes on2 at the last sync.*Cost per hour2\.50 at the last sync/);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 375);
  });

  it("answers a search in each form that people type", async () => {
    const later = ["-p", "cpu", "--hold"];
    const array = await cluster().submit("true", ...later, "--array=1-2");
    const parts = await cluster().run("sbatch", "--parsable", ...later, ":", ...later, "--wrap=true");
    for (const [typed, title] of [
      [`job ${job}`, `Job ${job}`],
      [`${array}_1`, `Job ${array}_1`],
      [`${parts}+0`, `Job ${parts}+0`],
      ["lab-cpu-[0-1]", "Nodes lab-cpu-[0-1]"],
      [`#${job}`, `Job ${job}`],
    ]) {
      await page.getByLabel("Node name or job id").fill(typed);
      await page.keyboard.press("Enter");
      await see("#story:has(h3) h2", title);
    }
    await cluster().run("scancel", array, parts);
  });

  it("keeps the story, marked as old, while the agent is down", async () => {
    await cluster().stopPart("agent");
    await see("#story[data-old] .now", "lab-cpu-0");
    await cluster().startPart("agent");
    await see("#story:not([data-old]) .now", "lab-cpu-0");
  });

  it("shows an edit that waits for the job", async () => {
    await page.getByRole("link", { name: "Cluster" }).click();
    writeFileSync(join(cluster().dir, "config.yaml"), configWith("n2-standard-4"));
    await see("#limits", new RegExp(`Change waits nodeset cpu: .*job ${job}\\b`));
  });
});
