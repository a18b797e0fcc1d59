/** Chooses where `why` asks: the cloud and Slurm for an operator, and Slurm alone for a user without a configuration. */
import type { Command } from "commander";
import { readLiveSlurm } from "../../shared/adapters/slurm/live-story.ts";
import { InputError, messageOf } from "../../shared/core/machines/failure.ts";
import type { Story } from "../../shared/core/status/types.ts";
import { type Question, questionOf, UnknownSubjectError } from "../../shared/core/why/subject.ts";
import type { LiveSlurm } from "../../shared/core/why/types.ts";
import { tellFromSlurm, tellStory } from "../../shared/workflows/operator/why.ts";
import { configLocation, namedConfig } from "./context.ts";
import { slurmOnPath } from "./status/live-site.ts";

export async function askWhy(text: string, command: Command, isSlurmOnly = false): Promise<Story> {
  // A wrong argument is refused before any service is asked.
  const question = questionOf(text);
  const askSlurm = (asked: Question, binDir?: string): Promise<LiveSlurm> =>
    readLiveSlurm({ binDir: slurmOnPath() ?? binDir, env: process.env }, asked);
  if (isSlurmOnly) return tellFromSlurm(question, await askSlurm(question));
  try {
    const location = configLocation(command);
    const { withCloud } = await import("./operator-access.ts");
    return await withCloud(location, { showsProgress: false }, async (cloud) => {
      const { config } = await cloud.ports.loadConfig();
      return tellStory(cloud.ports.blobs, config, text, cloud, (asked) => askSlurm(asked, config.slurm_bin_dir));
    });
  } catch (error) {
    if (error instanceof UnknownSubjectError) throw error;
    const live = await askSlurm(question).catch((silence: unknown) => {
      const Kind = error instanceof InputError ? InputError : Error;
      throw new Kind(`${messageOf(error)}\nSlurm cannot be asked instead: ${messageOf(silence)}`, { cause: error });
    });
    const story = tellFromSlurm(question, live);
    return namedConfig(command) ? { ...story, unreadable: [messageOf(error)] } : story;
  }
}
