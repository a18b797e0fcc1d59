import { z } from "zod";
import { decodeOr, defineFormat } from "../../core/formats/all-formats.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { epochOf, type Stamp } from "../../core/formats/stamp.ts";
import { savedLedger } from "../state/spooled-calls.ts";
import type { AgentPorts } from "./ports.ts";

type EpochPorts = Pick<AgentPorts, "blobs" | "spool" | "log">;

const EPOCH = defineFormat("epoch object", 1, z.object({ epoch: z.int().positive() }));

/**
 * Takes the next epoch from the bucket: one that no controller of this cluster has used. `newest` is the highest stamp
 * known to be in use.
 */
export async function takeEpoch({ blobs, log }: AgentPorts, newest: Stamp): Promise<number> {
  const blob = await blobs.read(OBJECTS.epoch);
  const stored = blob && decodeOr(EPOCH, blob.text, (error) => log.warn(error.message));
  const epoch = Math.max(stored?.epoch ?? 0, epochOf(newest)) + 1;
  if (!(await blobs.write(OBJECTS.epoch, EPOCH.encode({ epoch }), blob?.version ?? null))) {
    throw new Error("Another agent took an epoch at the same moment. Only one agent may be active.");
  }
  log.info("Began a new epoch", { epoch });
  return epoch;
}

/**
 * Whether this spool's ledger is of the newest epoch. It is `outdated` if an agent has since worked on another spool,
 * and `none` if only another spool can have one.
 */
export async function standingOfSpool({ blobs, spool, log }: EpochPorts): Promise<"current" | "outdated" | "none"> {
  const blob = await blobs.read(OBJECTS.epoch);
  const newest = (blob && decodeOr(EPOCH, blob.text, () => undefined))?.epoch ?? 0;
  const ledger = savedLedger(await spool.read(), log, new Set());
  if ((ledger?.epoch ?? 0) >= newest) return "current";
  return ledger ? "outdated" : "none";
}

/**
 * For an agent that takes over. If the hosts do not share a spool, this one knows nothing of the other's turn, and a
 * late command would pass for one of a node's present life. So it is treated as lost, and a new epoch begins.
 */
export async function dropOutdatedSpool(ports: EpochPorts, drop: () => Promise<void>): Promise<void> {
  if ((await standingOfSpool(ports)) !== "outdated") return;
  ports.log.warn("The other controller has worked on another spool. Dropped what this one remembers");
  await drop();
}
