import { readdir, readFile } from "node:fs/promises";
import { extname, join } from "node:path";
import querystring from "node:querystring";
import pLimit from "p-limit";
import { ownFile } from "../../../shared/adapters/own-files.ts";
import { describeKept } from "../../../shared/core/change/kept-lines.ts";
import { describeWait } from "../../../shared/core/change/waits.ts";
import { countHostlist } from "../../../shared/core/slurm/hostlist.ts";
import {
  type Census,
  censusOf,
  censusOfLastPass,
  type NodeCount,
  withConditions,
} from "../../../shared/core/status/census.ts";
import { failuresIn } from "../../../shared/core/status/failures.ts";
import { InputError, messageOf } from "../../../shared/core/machines/failure.ts";
import { questionOf } from "../../../shared/core/why/subject.ts";
import { metricsOf } from "./metrics.ts";
import { inTime, type Sources, sharedRead } from "./sources.ts";

export interface Answer {
  status: number;
  type: string;
  body: string | Buffer;
}

const PAGE_FOLDER = ownFile("scripts/agent/page");
const PAGE_TYPES = new Map([
  [".html", "text/html"],
  [".js", "text/javascript"],
  [".css", "text/css"],
  [".svg", "image/svg+xml"],
]);
const WHY_PREFIX = "/api/why/";
/** Answers to `why` are not cached, so they are worked out one at a time, and at most this many requests wait. */
const STORIES_WAITING = 16;

function json(value: unknown, status = 200): Answer {
  return { status, type: "application/json; charset=utf-8", body: JSON.stringify(value) };
}

export function refusal(status: number, error: string): Answer {
  return json({ error }, status);
}

/** The page's own files are the only ones served: no path is ever made from a request. */
async function pageFile(path: string): Promise<Answer | undefined> {
  const wanted = path === "/" ? "/index.html" : path;
  const name = (await readdir(PAGE_FOLDER)).find((file) => `/${file}` === wanted);
  const type = PAGE_TYPES.get(extname(wanted));
  if (name === undefined || type === undefined) return undefined;
  return { status: 200, type: `${type}; charset=utf-8`, body: await readFile(join(PAGE_FOLDER, name)) };
}

/** Gives the answer for a path. It rejects if a source that the answer needs cannot be read. */
export function routesOf(given: Sources): (path: string) => Promise<Answer> {
  const nowMs = (): number => given.nowMs();
  const sources: Sources = {
    ...given,
    slurm: sharedRead(() => given.slurm(), nowMs),
    fleet: sharedRead(() => given.fleet(), nowMs),
    report: sharedRead(() => given.report(), nowMs),
    budgets: sharedRead(() => given.budgets(), nowMs),
    spoolDepth: sharedRead(() => given.spoolDepth(), nowMs),
  };
  const metrics = metricsOf(sources);
  const why = whyRoute(sources);
  const routes = new Map<string, () => Promise<Answer>>([
    ["/api/nodes", async () => json(await nodesOf(sources))],
    ["/api/counts", async () => json(await countsOf(sources))],
    ["/api/jobs", async () => json((await sources.slurm()).jobs)],
    ["/api/partitions", async () => json((await sources.slurm()).partitions)],
    ["/api/problems", async () => json((await sources.slurm()).problems)],
    ["/api/fleet", async () => json(await fleetOf(sources))],
    ["/api/changes", async () => json(await changesOf(sources))],
    ["/api/spares", async () => json(await sparesOf(sources))],
    ["/api/budgets", async () => json(await sources.budgets())],
    ["/api/agent", async () => json(given.role?.() ?? { role: "active", host: null, activeHost: null })],
    ["/metrics", async () => ({ status: 200, ...(await metrics()) })],
  ]);
  return async (path) => {
    if (path.startsWith(WHY_PREFIX)) return why(path.slice(WHY_PREFIX.length));
    const known = ["/", ...routes.keys(), `${WHY_PREFIX}NODE_OR_JOB`];
    return (
      routes.get(path)?.() ?? (await pageFile(path)) ?? refusal(404, `There is no such path. Try ${known.join(", ")}.`)
    );
  };
}

/** `vm` is null where a node has none, and is left out while the cloud's side is not known. */
async function nodesOf(sources: Sources): Promise<object[]> {
  const [{ nodes }, read] = await Promise.all([sources.slurm(), inTime(sources.fleet())]);
  return withConditions(nodes, read?.value?.fleet).map((node) => ({
    ...node,
    nodeset: sources.nodesetOf(node.name) ?? null,
  }));
}

/** Either source is enough. */
async function countsOf(sources: Sources): Promise<Census> {
  const asked = sources.slurm();
  const [slurm, read] = await Promise.all([inTime(asked), inTime(sources.fleet())]);
  const fleet = read?.value?.fleet;
  return fleet && !slurm ? censusOfLastPass(fleet) : censusOf((await asked).nodes, fleet);
}

async function fleetOf(sources: Sources): Promise<object> {
  const reading = (await sources.fleet()) ?? { fleet: null, publishedAtMs: null, syncedAtMs: null };
  const failures = failuresIn(reading.fleet?.events ?? []);
  return {
    ...reading,
    failures,
    appliedVersion: sources.appliedVersion(),
    cluster: sources.cluster,
    nowMs: sources.nowMs(),
  };
}

async function changesOf(sources: Sources): Promise<object> {
  const { waiting = [], definition } = (await sources.report()) ?? {};
  return {
    waiting: waiting.map((wait) => ({ ...wait, summary: describeWait(wait) })),
    kept: (definition?.kept ?? []).map((lines) => ({ ...lines, summary: describeKept(lines) })),
  };
}

async function sparesOf(sources: Sources): Promise<NodeCount> {
  const nodes = (await sources.report())?.spares ?? "";
  return { count: countHostlist(nodes), nodes };
}

function whyRoute(sources: Sources): (subject: string) => Promise<Answer> {
  const inTurn = pLimit(1);
  return async (encoded) => {
    const subject = querystring.unescape(encoded);
    try {
      questionOf(subject);
    } catch (error) {
      return refusal(400, messageOf(error));
    }
    if (inTurn.pendingCount >= STORIES_WAITING) return refusal(429, "Too many questions are waiting. Ask again soon.");
    try {
      return json(await inTurn(() => sources.story(subject)));
    } catch (error) {
      if (error instanceof InputError) return refusal(404, error.message);
      throw error;
    }
  };
}
