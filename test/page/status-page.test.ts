import assert from "node:assert/strict";
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { Browser, Page } from "playwright-core";
import { statusServer } from "../../scripts/agent/http/server.ts";
import { namesOf } from "../../scripts/agent/page/hostlist.js";
import { compressHostlist, expandHostlist } from "../../shared/core/slurm/hostlist.ts";
import { NO_END_MS } from "../../shared/core/fleet/failure/cooldown.ts";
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
    page = await browser.newPage({ timezoneId: "Asia/Kolkata" });
    page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    page.on("pageerror", (error) => faults.push(error.message));
    // What the Content-Security-Policy blocks is never requested, and shows only here.
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    await page.clock.install({ time: cluster.nowMs });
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
    const cluster = madeUpCluster(10);
    cluster.fleet.shortages.push({ ...cluster.fleet.shortages[0], zone: "us-central1-b" });
    await open(cluster);
    assert.deepEqual(await texts("#headline .value"), ["4", "1", "1", "8.50", "20 s ago", "Applied"]);
    assert.deepEqual(await texts("#limits li"), [
      "Shortage a2-highgpu-1g in us-central1-a, us-central1-b, until 20:04:00",
    ]);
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
    await see("#headline", "On hold2");
  });

  it("shows a cool-down that has no end", async () => {
    const cluster = madeUpCluster(10);
    cluster.fleet.rests.push({ nodeset: "gpu", code: "reservation-closed", text: "It has ended", untilMs: NO_END_MS });
    await open(cluster);
    await see("#limits", "Cooling down gpu (reservation-closed): It has ended");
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

  const focused = () => page.evaluate("document.activeElement.getAttribute('href') ?? document.activeElement.id");
  const oldParts = () => page.evaluate("[...document.querySelectorAll('[data-old]')].map(({ id }) => id).join()");

  it("keeps an open story and every panel, marked as old, until the agent is back", async () => {
    const cluster = madeUpCluster(10);
    await open(cluster, "#why/103");
    await see("#story .now", "103: finetune");
    const { port } = server.address() as AddressInfo;
    stopServer();
    cluster.nowMs += 600_000;
    await page.clock.fastForward(600_000);
    await see("#story[data-old*='the agent does not answer'] .now", "103: finetune");
    await see("#warnings", "the agent does not answer");
    assert.equal(
      await oldParts(),
      "headline,limits,trend-panel,budgets-panel,failures-panel,bursts-panel,map-panel,story",
    );
    assert.equal((await texts("#warnings p")).length, 1, "the sync is not blamed for the agent's silence");
    await once(server.listen(port, "127.0.0.1"), "listening");
    await nextRefresh(cluster);
    await page.locator("[data-old]").first().waitFor({ state: "detached" });
  });

  it("does not show one subject's story for another while the agent is down", async () => {
    await open(madeUpCluster(10), "#why/103");
    await see("#story .now", "103: finetune");
    stopServer();
    await page.evaluate("location.hash = 'why/104'");
    await see("#story:not([data-old]) .now", "Cannot tell: the agent does not answer");
  });

  it("puts the advice on a phone's first screen, and keeps a fold that the reader has opened", async () => {
    const cluster = madeUpCluster(10);
    const steps = Array.from({ length: 30 }, (_, at) => ({ atMs: at, source: "create", text: "x".repeat(200) }));
    const tries = [
      { count: 10, sinceMs: 0, untilMs: 30, cause: "No zone has room", steps },
      { count: 1, sinceMs: 40, untilMs: 70, steps },
    ];
    cluster.story = { tries };
    await open(cluster, "#why/103");
    await page.setViewportSize({ width: 360, height: 640 });
    await see("#story summary", /^10 tries failed alike.*No zone has room$/);
    const advice = await page.getByText("Add zones or fallbacks.").boundingBox();
    assert.ok(advice.y + advice.height < 640);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
    assert.equal(await page.locator("#story .rows li:visible").count(), 30);
    await page.locator("#story summary").first().press("Enter");
    cluster.story = { tries: [{ ...tries[0], count: 11 }, tries[1]], unreadable: ["A document is damaged."] };
    await nextRefresh(cluster);
    await see("#story details[open] summary:focus", "11 tries failed alike");
    await see("#story", "A document is damaged.");
  });

  it("reaches the map by a skip link, as one tab stop with arrow keys", async () => {
    await open(madeUpCluster(120));
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
      return focused();
    };
    assert.equal(await press("Tab", "Enter"), "#why/demo-cpu-0");
    assert.equal(await press("ArrowRight", "ArrowDown", "ArrowUp"), "#why/demo-cpu-1");
    assert.equal(await press("End"), "#why/demo-gpu-119");
    assert.equal(await page.locator("#map a:not([tabindex='-1'])").count(), 1);
    await press("Enter");
    await see("#story:focus h2", "Node demo-gpu-119");
    await page.goBack();
    await see("#map a:focus", "demo-gpu-119");
  });

  it("keeps the focus, its place on the screen and typed text when a refresh changes everything", async () => {
    const cluster = madeUpCluster(120);
    await open(cluster);
    await page.getByLabel("Node name or job id").fill("half a na");
    const link = page.locator('#map a[href="#why/demo-cpu-30"]');
    await link.focus();
    Object.assign(cluster.nodes[30], { state: "DOWN", reason: "a fan", isSchedulable: false });
    await nextRefresh(cluster);
    await see("#map a:focus", "demo-cpu-30down");

    await page.evaluate("scrollTo(0, document.getElementById('bursts').offsetTop)");
    const job = page.locator("#bursts").getByRole("link", { name: "job 101" });
    await job.focus();
    const { y } = await job.boundingBox();
    cluster.fleet.rests.push({ nodeset: "gpu", code: "bad-image", text: "No VM joins" });
    cluster.fleet.events.push({
      id: "new",
      kind: "wanted",
      job: 105,
      nodes: "demo-cpu-50",
      atMs: cluster.nowMs,
      text: "",
    });
    await nextRefresh(cluster);
    await see("#bursts", "job 105");
    assert.equal(await focused(), "#why/101");
    assert.ok(Math.abs((await job.boundingBox()).y - y) < 2);
    assert.equal(await page.getByLabel("Node name or job id").inputValue(), "half a na");
    await page.getByRole("button", { name: "Show all 5" }).click();
    assert.equal(await page.locator("#bursts li:visible").count(), 5);
    assert.deepEqual(faults, []);
  });

  it("gives every time in the reader's zone and shows code as code, but leaves people's text alone", async () => {
    const cluster = madeUpCluster(10);
    const own = "`date` at 2026-03-03T15:00:00Z";
    cluster.jobs[2].name = own;
    Object.assign(cluster.nodes[0], { reason: own, flags: ["DRAIN"], isSchedulable: false });
    cluster.fleet.lostState = {
      nodes: "demo-cpu-1",
      text: "Kept until 2026-03-03 15:00 UTC. Or run: slurmburst release-forgotten",
    };
    cluster.story = { next: "At 2026-03-03T19:00:00Z, or 2026-04-01 UTC.", cure: "Run `a <b>`, not a`b`." };
    await open(cluster);
    await see("#updated", "times in GMT+5:30");
    await see("#limits .bad", "Lost state demo-cpu-1: Kept until 20:30. Or run: slurmburst release-forgotten");
    for (const part of ["#failures .quiet", "#failures bdi"]) await see(part, own);
    await page.evaluate("location.hash = 'why/101'");
    await see("#story p", "At 4 Mar 00:30:00, or 1 Apr 05:30.");
    await see("#story p", "Run a <b>, not a`b`.");
    assert.deepEqual(await texts("#limits code, #story p code"), ["slurmburst release-forgotten", "a <b>"]);
  });

  it("shows changes that wait, spares, unhealthy nodes and budgets", async () => {
    const cluster = madeUpCluster(10);
    const wait = { subject: "nodeset gpu", text: "it is removed", nodes: "", jobs: [102], jobCount: 1 };
    cluster.report = { waiting: [wait], spares: "demo-cpu-2" };
    cluster.fleet.configVersion = "43";
    Object.assign(cluster.nodes[6], {
      flags: ["DRAIN"],
      reason: "slurmburst:unhealthy ecc: GPU 0",
      isSchedulable: false,
    });
    const month = { period: "month", limit: 500, sinceMs: Date.UTC(2026, 2), untilMs: Date.UTC(2026, 3) } as const;
    cluster.budgets = [
      { ...month, scope: "cluster", name: "", spent: 12, state: "ok" },
      { ...month, scope: "account", name: MARKUP, spent: 510, state: "full" },
    ];
    await open(cluster);
    await see("#limits", "Change waits nodeset gpu: it is removed; waiting for job 102.");
    await see("#headline", "ConfigurationWaits");
    await see("#limits", "Warm spares demo-cpu-2: Kept on");
    await see(".tile", "demo-cpu-2idle, spare");
    await see("#limits .bad", "Unhealthy demo-gpu-6: Drained by the health check.");
    await see(
      "#budgets li:first-child",
      `${MARKUP}510.00 of 500.00 for the monthFull: new jobs are held until 1 Apr 05:30`,
    );
    assert.deepEqual(faults, []);
  });

  it("plots the last day up to the last sync, with the same in words and as a table", async () => {
    const cluster = madeUpCluster(10);
    const point = (hoursAgo: number, vms: number) => ({
      atMs: cluster.syncedAtMs - hoursAgo * 3_600_000,
      vms,
      hourlyCost: vms / 2,
    });
    cluster.trend = [point(40, 99), point(30, 2), point(12, 8), point(6, 4)];
    await open(cluster);
    const nodes = page.getByRole("img", { name: "Nodes on: 4 at the last sync, at most 8 at 07:59" });
    assert.equal(
      await nodes.locator("polyline").getAttribute("points"),
      "0.00,75.00 50.00,75.00 50.00,0.00 75.00,0.00 75.00,50.00 100.00,50.00",
    );
    await page.getByRole("img", { name: "Cost per hour: 2.00 at the last sync, at most 4.00" }).waitFor();
    assert.equal((await texts("#trend td:nth-child(2)")).join(""), "4".repeat(6) + "8".repeat(7) + "2".repeat(12));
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
