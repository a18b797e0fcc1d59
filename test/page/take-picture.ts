/** Takes the picture in the README from a local cluster. With a folder as its argument, it also saves a phone's view. */
import assert from "node:assert/strict";
import { hostname } from "node:os";
import { join } from "node:path";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { LocalCluster, until } from "../support/local-cluster.ts";
import { launchBrowser } from "./browser.ts";

const CONFIG = `
slurm_cluster_name: lab
region: us-central1
max_hourly_cost: 60
budgets: [{limit: 5000}, {account: ml, limit: 0.5, period: day}]
nodeset:
  cpu: {machine_type: n2-standard-4, node_count_dynamic_max: 8, hourly_cost: 0.2, warm_spares: 1}
  l4: {machine_type: g2-standard-24, node_count_dynamic_max: 3, hourly_cost: 2}
  a100: {machine_type: a2-highgpu-1g, node_count_dynamic_max: 2, hourly_cost: 3.7}
partitions:
  cpu: {partition_nodeset: [cpu], partition_conf: {SuspendTime: 10}}
  l4: {partition_nodeset: [l4], enable_job_exclusive: true}
  a100: {partition_nodeset: [a100]}
`;

/** Bursts that come and go, and a job that meets a stockout. Returns that job. */
async function work(cluster: LocalCluster): Promise<string> {
  const run = async (partition: string, name: string, nodes: number, account: string) => {
    const id = await cluster.submitHeld(partition, "--exclusive", `-J${name}`, `-N${nodes}`, `-A${account}`);
    await cluster.untilBegun(id);
    await cluster.untilPasses(4);
    return id;
  };
  await cluster.untilPasses(3);
  await run("cpu", "align", 2, "bio");
  const tuning = await run("l4", "finetune", 3, "ml");
  await cluster.finish(await run("cpu", "assemble", 3, "bio"));
  await cluster.finish(tuning);
  await cluster.untilNoVm("lab-l4");
  await run("l4", "evaluate", 2, "ml");
  await cluster.fault("stockout", "--machine-type", "a2-highgpu-1g");
  return cluster.submitHeld("a100", "-Jtrain", "-N2", "-Aml");
}

const [folder] = process.argv.slice(2);
const cluster = new LocalCluster();
const browser = await launchBrowser();
try {
  await cluster.up(CONFIG, "--sync-seconds", "2", "--boot-seconds", "3");
  const waiting = await work(cluster);
  const page = await browser.newPage({ viewport: { width: 1200, height: 700 }, timezoneId: "UTC" });
  const url = await cluster.run("printenv", "SLURMBURST_API");
  const showsFailure = async () => {
    await page.goto(url);
    await page.getByText("Updated").waitFor();
    return (await page.locator("#limits :text('Shortage'), .figure.bad:has-text('Failing')").count()) === 2;
  };
  await until("the page shows the shortage and the failing nodes", showsFailure, { pollMs: 1000 });
  const words = (await page.locator("body").innerText()).split(/[\s,:]+/);
  assert.ok(!words.some((word) => word.startsWith("/") || word === hostname()), "The page names this machine.");
  await page.screenshot({ path: ownFile("docs/reference/status-page.png"), fullPage: true });
  if (folder) {
    await page.setViewportSize({ width: 375, height: 667 });
    await page.screenshot({ path: join(folder, "page-phone.png"), fullPage: true });
    await page
      .getByRole("link", { name: `job ${waiting}` })
      .first()
      .click();
    await page.getByText("What happens next").waitFor();
    await page.screenshot({ path: join(folder, "story-phone.png"), fullPage: true });
  }
} finally {
  await browser.close();
  await cluster.remove();
}
