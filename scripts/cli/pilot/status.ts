import type { Command } from "commander";
import type { Pilot, PilotStatus, Schedd } from "../../../shared/adapters/condor/schedd/api.ts";
import { parseReference } from "../../../shared/adapters/condor/schedd/reference.ts";
import { routeTo } from "../../../shared/adapters/condor/submit/route.ts";
import type { CondorSite } from "../../../shared/core/config/types.ts";
import { formatTable } from "../plain-table.ts";
import { askEach, connect, groupBySite, namesSite, type SiteOptions, sitesInUse } from "./sites.ts";
import { formatJson } from "../printable.ts";

type Options = SiteOptions & { json?: boolean };

interface State {
  reference: string;
  status: PilotStatus | "unknown";
  node?: string;
  exitCode?: number;
  holdReason?: string;
}

interface Count {
  ce: string;
  waiting: number;
  running: number;
  held: number;
}

export async function printStates(references: string[], options: Options, command: Command): Promise<void> {
  await askEach(
    await groupBySite(references, options, command),
    (group) => statesAt(connect(group.site), group.references),
    (found) => {
      const states = inOrder(references, found);
      const rows = states.map((state) => [state.reference, state.status, detailOf(state)]);
      console.log(options.json ? formatJson(states) : formatTable(["REFERENCE", "STATUS", "DETAIL"], rows));
    },
  );
}

export function inOrder<Row extends { reference: string }>(references: string[], rows: Row[]): Row[] {
  const byReference = new Map(rows.map((row) => [row.reference, row]));
  return references.flatMap((reference) => byReference.get(reference) ?? []);
}

async function statesAt(schedd: Schedd, references: string[]): Promise<State[]> {
  const queued = await schedd.queue({ references });
  const pilots = new Map(queued.map((pilot) => [pilot.reference, pilot]));
  const gone = references.filter((reference) => !pilots.has(reference));
  for (const pilot of gone.length > 0 ? await schedd.history({ references: gone }) : [])
    pilots.set(pilot.reference, pilot);
  // Held pilots are removed, except those of a node: the agent removes such a pilot itself, once it has failed the node
  // with the reason.
  const held = queued.filter(({ status, role }) => status === "held" && !role);
  if (held.length > 0) await schedd.remove(held.map(({ reference }) => reference));
  for (const pilot of held) pilots.set(pilot.reference, { ...pilot, status: "aborted" });
  return references.map((reference) => {
    const { status, role, exitCode, holdReason } = pilots.get(reference) ?? {};
    return { reference, status: status ?? "unknown", node: role?.node, exitCode, holdReason };
  });
}

function detailOf({ status, node, exitCode, holdReason }: State): string {
  const details = [
    node && `node ${node}`,
    exitCode !== undefined && `exit status ${exitCode}`,
    holdReason && `${status === "held" ? "" : "held, and removed: "}${holdReason.replaceAll(/\s+/g, " ")}`,
  ];
  return details.filter(Boolean).join("; ");
}

export async function printCounts(options: Options, command: Command): Promise<void> {
  const sites = await sitesInUse(options, command);
  const isRemote = (site: CondorSite): boolean => routeTo(site).kind === "remote";
  const local = sites.filter((site) => !isRemote(site));
  await askEach(
    // One query of the local schedd answers for all its CEs.
    [...(local.length > 0 ? [local] : []), ...sites.filter(isRemote).map((site) => [site])],
    async (sharing) => {
      const ces = sharing.map((site) => routeTo(site).ce);
      const pilots = sharing[0] ? await connect(sharing[0]).census() : [];
      const seen = pilots.map(({ reference, status }) => ({ ce: parseReference(reference).ce, status }));
      return [
        ...ces.map((ce): Sighting => ({ ce })),
        ...seen.filter(({ ce }) => !namesSite(options) || ces.includes(ce)),
      ];
    },
    (sightings) => {
      const counts = countByCe(sightings);
      const rows = counts.map(({ ce, waiting, running, held }) => [ce, waiting, running, held].map(String));
      console.log(options.json ? formatJson(counts) : formatTable(["CE", "WAITING", "RUNNING", "HELD"], rows));
    },
  );
}

/** Without a status, it only says that the CE has answered. */
type Sighting = { ce: string; status?: Pilot["status"] };

function countByCe(sightings: Sighting[]): Count[] {
  const counts = [...Map.groupBy(sightings, ({ ce }) => ce)].map(([ce, own]) => {
    const count = (status: PilotStatus): number => own.filter((each) => each.status === status).length;
    return { ce, waiting: count("waiting"), running: count("running"), held: count("held") };
  });
  return counts.sort((a, b) => a.ce.localeCompare(b.ce));
}
