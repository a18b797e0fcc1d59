import { isDamaged, restoreClaims } from "../../core/fleet/records/damage.ts";
import { FleetDraft, type FleetState } from "../../core/fleet/records/draft.ts";
import { newHead } from "../../core/fleet/records/head-schema.ts";
import { type Records, RecordsLostError } from "./fleet-store.ts";

/**
 * Records for a pause, a dry run or shadow mode. They begin with what `source` holds, and keep every change in memory.
 */
export function scratchRecords(source: Records): Records {
  let state: FleetState | undefined;
  const load = async (): Promise<FleetState | undefined> => (state ??= (await source.read())?.state);
  let isMended = false;
  const records: Records = {
    async read() {
      const loaded = await load();
      return loaded && new FleetDraft(loaded);
    },
    get flaws() {
      return source.flaws.filter((flaw) => !isMended || !isDamaged(flaw));
    },
    initialize(inherited) {
      state ??= { head: { ...newHead("scratch"), inherited }, shards: new Map() };
      isMended = true;
      return Promise.resolve();
    },
    async mend() {
      await records.transact((fleet) => restoreClaims(fleet));
      isMended = true;
    },
    async transact(decide) {
      const loaded = await load();
      if (!loaded) throw new RecordsLostError();
      const fleet = new FleetDraft(state ?? loaded);
      const result = decide(fleet);
      state = fleet.state;
      return { result, events: fleet.events() };
    },
  };
  return records;
}
