import { type Definition, SPARE_DEFINITION, type Stages } from "../../../core/change/formats.ts";
import type { Config } from "../../../core/config/types.ts";
import { REPORT, type Report } from "../../../core/controller/report.ts";
import { OBJECTS } from "../../../core/deployment/resources.ts";
import { decodeOr } from "../../../core/formats/all-formats.ts";
import type { Blobs } from "../../../ports/blobs.ts";

/** Undefined if there is none, or this release cannot read it. */
export async function lastReport(blobs: Blobs): Promise<Report | undefined> {
  const blob = await blobs.read(OBJECTS.report);
  return blob && decodeOr(REPORT, blob.text, () => undefined);
}

/** The definition in the last report, which is what the functions take Slurm to have. */
export async function reportedDefinition(blobs: Blobs): Promise<Definition | undefined> {
  return (await lastReport(blobs))?.definition;
}

export async function spareDefinition(blobs: Blobs): Promise<Definition | undefined> {
  const blob = await blobs.read(OBJECTS.definition);
  return blob && decodeOr(SPARE_DEFINITION, blob.text, () => undefined)?.definition;
}

/**
 * Works out what Slurm has, for an agent whose own file of it is missing. The last report tells. After an upgrade from
 * a release whose reports have no definition, `kept` does: the configuration that the last agent kept.
 */
export async function recallStages(
  blobs: Blobs,
  cluster: string,
  kept: Config | undefined,
): Promise<Stages | undefined> {
  const applied =
    (await reportedDefinition(blobs)) ?? (kept?.mode === "active" ? { config: kept, shapes: {} } : undefined);
  return applied?.config.slurm_cluster_name === cluster ? { applied } : undefined;
}
