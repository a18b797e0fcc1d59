import { LOCAL_POOL, type PilotFilter, type Schedd } from "../../shared/adapters/condor/api.ts";
import type { CondorSite } from "../../shared/core/config/types.ts";
import { ProviderError } from "../../shared/core/failure.ts";
import { adOf, type CondorJob } from "./job.ts";
import type { CondorModel } from "./model.ts";

/** `condor_q` gives a hung schedd up after this long. */
const HANG_MS = 20_000;

/** How the adapter over HTCondor's tools fails when it cannot tell what became of a call. */
export function noAnswer(method: keyof Schedd, message: string): ProviderError {
  return new ProviderError({ kind: method === "submit" ? "unknown" : "transient", code: "NO_ANSWER", message });
}

function fits(job: CondorJob, filter: PilotFilter): boolean {
  if ("cluster" in filter) return job.role?.cluster === filter.cluster;
  return "tag" in filter ? job.tag === filter.tag : filter.references.includes(job.reference);
}

/** One site's schedd straight over the model, with no tools. */
export function directSchedd(model: CondorModel, { ce, use_local_schedd }: CondorSite): Schedd {
  const pool = ce ?? LOCAL_POOL;
  const among = (jobs: Iterable<CondorJob>, filter: PilotFilter): CondorJob[] =>
    [...jobs].filter((job) => job.pool === pool && fits(job, filter));

  async function answer<T>(method: keyof Schedd, act: () => T): Promise<T> {
    const outage = model.outages.get(pool);
    if (outage === undefined) return act();
    if (outage === "down")
      throw new ProviderError({ kind: "transient", code: "UNREACHABLE", message: "CEDAR:6001:Failed to connect" });
    await new Promise<void>((resolve) => model.timeline.after(HANG_MS, resolve));
    throw noAnswer(method, "The schedd did not answer in time");
  }

  return {
    submit: (submission) =>
      answer("submit", () =>
        model.submit(pool, submission, { isSpooled: !use_local_schedd }).map(({ reference }) => reference),
      ),
    queue: (filter) => answer("queue", () => among(model.queue, filter).map(adOf)),
    history: (filter) => answer("history", () => among(model.history, filter).map(adOf).reverse()),
    remove: (references) =>
      answer("remove", () =>
        references.map((reference) => {
          const [job] = among(model.queue, { references: [reference] });
          return job && model.remove(job, "delete") ? "removed" : "absent";
        }),
      ),
    output: (reference) =>
      answer("output", () => {
        const [job] = among([...model.queue, ...model.history], { references: [reference] });
        if (job?.status === "done") return { stdout: "", stderr: job.output };
        throw new ProviderError({ kind: "gone", code: "NO_OUTPUT", message: `${reference} has left no output` });
      }),
    clean: () => Promise.resolve(),
  };
}
