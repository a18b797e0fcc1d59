import { RELEASES } from "../../emulator/slurm/model-settings.ts";
import { FAILURE_SCENARIOS } from "../support/slurm/failure-scenarios.ts";
import { PORT_SCENARIOS } from "../support/slurm/port-scenarios.ts";
import { POWER_SCENARIOS } from "../support/slurm/power-scenarios.ts";
import { modelSite, realSite, TIMERS } from "../support/slurm/sites.ts";
import { stepsFor } from "../support/slurm/steps.ts";

const SCENARIOS = [...PORT_SCENARIOS, ...POWER_SCENARIOS, ...FAILURE_SCENARIOS].map((scenario, number) => ({
  ...scenario,
  names: (scenario.nodes ?? ["n"]).map((kind, index) => `${kind}${number}-${index}`),
  isAlone: scenario.isAlone ?? "timers" in scenario,
  timers: { ...TIMERS, ...scenario.timers },
}));

/** A burst of commands from all scenarios at once would make some of them miss a state on a small machine. */
const STAGGER_MS = 400;

const play = (site, { run, names }) => site.drive(run(site, ...names.map((name) => stepsFor(site, name))));

describe("the Slurm port", function () {
  this.timeout(400_000);

  for (const version of Object.keys(RELEASES)) {
    describe(`on the model of ${version}`, () => {
      for (const scenario of SCENARIOS) {
        it(scenario.title, () => play(modelSite(version, scenario.names, scenario.timers), scenario));
      }
    });
  }

  // Slurm's timers run in real time, so all scenarios run together and each test waits for its own.
  describe("on a real slurmctld", () => {
    const sites = [];
    const plays = new Map();
    const open = async (names, timers) => {
      const site = await realSite(names, timers);
      sites.push(site);
      return site;
    };

    before(async () => {
      const sharedNames = SCENARIOS.flatMap(({ isAlone, names }) => (isAlone ? [] : names));
      const shared = await open(sharedNames, TIMERS);
      for (const scenario of SCENARIOS) {
        const playing = play(scenario.isAlone ? await open(scenario.names, scenario.timers) : shared, scenario);
        // Its own test reports a failure. Until then it must not count as unhandled.
        playing.catch(() => undefined);
        plays.set(scenario, playing);
        await shared.sleep(STAGGER_MS);
      }
    });
    after(async () => {
      await Promise.allSettled(plays.values());
      for (const site of sites) await site.stop();
    });

    for (const scenario of SCENARIOS) it(scenario.title, () => plays.get(scenario));
  });
});
