import assert from "node:assert/strict";
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { Browser, Page } from "playwright-core";
import { statusServer } from "../../scripts/agent/http/server.ts";
import { namesOf } from "../../scripts/agent/page/hostlist.js";
import { compressHostlist, expandHostlist } from "../../shared/core/slurm/hostlist.ts";
import { HAS_CHROMIUM, launchBrowser } from "./browser.ts";
import { madeUpCluster } from "./made-up-cluster.ts";

const MARKUP = `<img src="/injected" onerror="document.title='x'"><script>alert(1)</script>"'&amp;`;
/** Longer than the page's refresh and the server's cache. */
const STEP_MS = 16_000;

describe("the status page's hostlists", () => {
  it("expand as the agent's do", () => {
    const hostlist = compressHostlist(["login", "a-9", "a-10", "a-12", "b008", "b009", "b010", "r1n2"]);
    assert.deepEqual(namesOf(hostlist), expandHostlist(hostlist));
    assert.deepEqual(namesOf(""), []);
  });
});

describe("the status page in Chromium", function () {
  this.timeout(120_000);
  let browser: Browser;
  let server: Server;
  let page: Page;
  let faults: string[];

  before(async function () {
    if (!HAS_CHROMIUM) this.skip();
    browser = await launchBrowser();
  });
  after(() => browser?.close());

  function stopServer() {
    server.close();
    server.closeAllConnections();
  }

  afterEach(async () => {
    await page.close();
    stopServer();
  });

  async function open(cluster: ReturnType<typeof madeUpCluster>, hash = "") {
    server = statusServer(cluster.sources).listen(0, "127.0.0.1");
    await once(server, "listening");
    const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
    faults = [];
    page = await browser.newPage();
    page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    page.on("pageerror", (error) => faults.push(error.message));
    // What the Content-Security-Policy blocks is never requested, and shows only here.
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    await page.clock.install();
    await page.goto(origin + hash);
    await see("#updated", /Updated|Not up to date/);
  }

  const see = (selector: string, hasText: string | RegExp) => page.locator(selector, { hasText }).first().waitFor();
  const texts = (selector: string) => page.locator(selector).allTextContents();

  async function nextRefresh(cluster: { nowMs: number }) {
    cluster.nowMs += STEP_MS;
    await page.clock.fastForward(STEP_MS);
  }

  it("shows the fleet and each node's state, and asks nothing of any other server", async () => {
    await open(madeUpCluster(10));
    assert.deepEqual(await texts("#headline .value"), ["4", "1", "1", "8.50", "20 s ago", "Applied"]);
    assert.match((await texts("#limits li"))[0], /^Shortage a2-highgpu-1g in us-central1-a/);
    assert.equal((await texts(".tile .quiet")).join(), "busy,busy,idle,stopping,off,off,failing,booting,busy,off");
    assert.deepEqual(await texts("#warnings p"), []);
    assert.deepEqual(faults, []);
  });

  it("counts the nodes of a cool-down as failing, although no record has them", async () => {
    const cluster = madeUpCluster(10);
    cluster.fleet.failing = "";
    Object.assign(cluster.nodes[9], { state: "DOWN", reason: cluster.nodes[8].reason, isSchedulable: false });
    await open(cluster);
    assert.equal((await texts("#headline .value"))[2], "2");
    assert.equal(await page.locator("#map .failing").count(), 2);
  });

  it("says that a held node is drained or powered down, and that its VM costs money", async () => {
    const cluster = madeUpCluster(10);
    cluster.fleet.held = "demo-cpu-[1-2]";
    Object.assign(cluster.nodes[1], { state: "IDLE", flags: ["POWERED_DOWN"] });
    Object.assign(cluster.nodes[2], { flags: ["DRAIN"], reason: "a bad disk", isSchedulable: false });
    await open(cluster);
    assert.deepEqual(await texts(".tile:has(.held) .quiet"), [
      "drained, on hold, costs money",
      "powered down, on hold, costs money",
    ]);
    await see("#headline", "Unused VMs2");
  });

  it("counts a node once in a burst that tried it twice", async () => {
    const cluster = madeUpCluster(10);
    const { events } = cluster.fleet;
    const tries = events.filter(({ job }) => job === 103);
    events.splice(events.indexOf(tries[0]), 0, ...tries.map((event) => ({ ...event, atMs: tries[0].atMs - 1000 })));
    await open(cluster);
    assert.match((await texts("#bursts b"))[1], /^0 of 1 up, 1 failed /);
  });

  it("counts the stale VMs, and shows a rollout that has stopped", async () => {
    const cluster = madeUpCluster(10);
    cluster.fleet.vms[0].isStale = true;
    cluster.fleet.rollouts = [{ nodeset: "gpu", state: "stopped", left: 3, text: "The canary did not join." }];
    await open(cluster);
    await see("#headline", "3 stale");
    await see("#limits .bad", "gpu: stopped, 3 left. The canary did not join.");
  });

  it("shows that a nodeset's repairs are stopped, and how to go on", async () => {
    const cluster = madeUpCluster(10);
    cluster.fleet.repairStops = [{ nodeset: "gpu", text: "Repairs of nodeset gpu are stopped" }];
    await open(cluster);
    await see("#limits .bad", "Repairs of nodeset gpu are stopped. To go on, run: slurmburst release gpu");
  });

  it("tells each burst's outcome, newest first", async () => {
    await open(madeUpCluster(10));
    const [booting, ...ended] = await texts("#bursts b");
    assert.match(booting, /^0 of 1 up, 1 booting after/);
    assert.deepEqual(ended, ["0 of 1 up, 1 failed after 45 s", "1 of 1 up in 110 s", "3 of 3 up in 62 s"]);
  });

  it("links a failure to the why of its node and of its job", async () => {
    await open(madeUpCluster(10));
    await page.locator("#failures").getByRole("link", { name: "demo-gpu-8" }).click();
    await see("#story .now", "demo-gpu-8: slurmburst:no-capacity");
    assert.equal(new URL(page.url()).hash, "#why/demo-gpu-8");
    await page.goBack();
    await page.locator("#failures").getByRole("link", { name: "job 103" }).click();
    await see("#story h2", "Job 103");
    assert.deepEqual(faults, []);
  });

  it("says that a typed name is unknown", async () => {
    await open(madeUpCluster(10));
    await page.getByLabel("Node name or job id").fill("nobody");
    await page.keyboard.press("Enter");
    await see("#story", "There is no node or job nobody.");
  });

  it("keeps markup in job names, reasons and the address as text", async () => {
    const cluster = madeUpCluster(10);
    for (const job of cluster.jobs) job.name = MARKUP;
    for (const event of cluster.fleet.events) event.text = MARKUP;
    Object.assign(cluster.nodes[0], { reason: MARKUP, flags: ["DRAIN"], isSchedulable: false });
    cluster.fleet.rests.push({ nodeset: "gpu", code: "breaker-open", text: MARKUP });
    await open(cluster);
    for (const part of ["#limits li", "#failures .quiet", "#failures bdi", "#bursts bdi"]) await see(part, MARKUP);
    assert.ok((await page.locator(".tile").first().getAttribute("title")).endsWith(MARKUP));
    await page.locator(".tile").first().click();
    await see("#story .rows", MARKUP);
    assert.equal(await page.locator("body img, body script").count(), 0);
    assert.deepEqual(faults, []);
    await page.evaluate(`location.hash = ${JSON.stringify(`why/${encodeURIComponent(MARKUP)}`)}`);
    await see("#story h2", MARKUP);
    assert.equal(await page.locator("body img, body script").count(), 0);
  });

  it("draws 10,000 nodes, each of which opens its why", async () => {
    await open(madeUpCluster(10_000));
    assert.equal(await page.locator("#map a").count(), 10_000);
    assert.equal(await page.locator("#map a.failing").count(), 1000);
    await page.locator('#map a[href="#why/demo-gpu-9999"]').click();
    await see("#story h2", "Node demo-gpu-9999");
    assert.deepEqual(faults, []);
  });

  it("refreshes itself, and marks what it shows as old while Slurm or the agent fails", async () => {
    const cluster = madeUpCluster(10);
    await open(cluster);
    cluster.slurmError = "slurmctld does not answer";
    await nextRefresh(cluster);
    await see("#warnings", "Cannot read nodes, jobs: slurmctld does not answer. What is shown is old");
    assert.equal(await page.locator(".tile").count(), 10);
    cluster.slurmError = "";
    cluster.fleet.configVersion = "43";
    await nextRefresh(cluster);
    await see("#headline", "desired 43, applied 42");
    assert.deepEqual(await texts("#warnings p"), []);
    stopServer();
    await nextRefresh(cluster);
    await see("#warnings", "the agent does not answer");
  });

  it("warns when sync has stopped", async () => {
    const cluster = madeUpCluster(10);
    cluster.syncedAtMs = cluster.nowMs - 1_200_000;
    await open(cluster);
    await see("#warnings", "the last sync was 20 min ago");
  });

  it("warns when a schedd is silent, and when the passes over the pilots have stopped", async () => {
    const cluster = madeUpCluster(10);
    cluster.pilots = { syncedAtMs: cluster.nowMs, isSeen: false };
    await open(cluster);
    await see("#warnings", "A schedd does not answer");
    cluster.pilots = { syncedAtMs: cluster.nowMs - 1_200_000, isSeen: true };
    await nextRefresh(cluster);
    await see("#warnings", "The pilots' data is 20 min old");
  });

  it("shows Slurm's side alone before the first sync", async () => {
    await open(Object.assign(madeUpCluster(10), { isPublished: false }));
    await see("#warnings", "No sync pass has listed");
    assert.equal(await page.locator(".tile").count(), 10);
    assert.deepEqual(faults, []);
  });

  it("follows the reader's choice of light or dark", async () => {
    await open(madeUpCluster(10));
    const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
  });
});
