import type { Machine } from "../../machines/machine.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Hosted } from "../maintenance/hosts.ts";
import { type BlueprintSurvey, markStaleVms } from "../replace/staleness.ts";
import { applySighting } from "./apply-sighting.ts";
import type { Sighting } from "./sighting.ts";
import type { Situation } from "../situation.ts";

/** What one listing of the cloud, and the direct reads that confirmed it, showed. */
export interface Survey {
  sightings: Sighting[];
  /** `none`: the listing failed. `partial`: it lacked a zone, or showed a new VM that no read has confirmed. */
  coverage: "none" | "partial" | "whole";
  /** The id of the records that the listing was compared with. It says nothing of what any others lack. */
  recordsId?: string;
  /** The VMs' physical hosts. Absent unless the listing was asked for them. */
  hosted?: Hosted;
  /** The listing itself, which may be stale. Absent if it failed. */
  listed?: Machine[];
  /** What the VMs were made from, and would be now. */
  sources?: BlueprintSurvey;
}

/** Applies every sighting, and marks the stale VMs. After the first whole listing, the records count as complete. */
export function applySurvey(fleet: FleetDraft, survey: Survey, situation: Situation): void {
  const { sightings, coverage, sources, recordsId = fleet.head.id } = survey;
  for (const sighting of sightings) applySighting(fleet, sighting, situation);
  if (sources) markStaleVms(fleet, sources, situation.config);
  if (coverage === "whole" && recordsId === fleet.head.id && !fleet.head.isSurveyed)
    fleet.updateHead({ isSurveyed: true, surveyedAtMs: situation.nowMs });
}
