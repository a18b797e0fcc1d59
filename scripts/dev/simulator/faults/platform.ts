import { cloudPace } from "../../../../emulator/store-pace.ts";
import type { Stage } from "../stage.ts";

/**
 * Draws how Google's platform behaves for the whole run, the healed phase included: neither is a fault that stops.
 * Slow stores cost a run more timers, so only some seeds have them.
 */
export function wirePlatform({ cluster, chance, reached }: Stage): void {
  if (chance.fork("has slow stores").is(0.3)) {
    const latencies = chance.fork("latencies");
    cluster.setStorePace(cloudPace({ random: () => latencies.between(0, 999) / 1000 }));
    cluster.note("harness", "Firestore and Cloud Storage are as slow as the real services");
    reached.add("slow stores");
  }
  if (chance.fork("spreads requests").is(0.4)) {
    cluster.functions.spreadRequests();
    cluster.note("harness", "Requests are spread over instances");
    reached.add("requests spread over instances");
  }
}
