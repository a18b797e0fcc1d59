/** A sighting is what a listing or a direct read showed under one node's name. */
import type { Machine } from "../../machines/machine.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Cause } from "../records/schema.ts";

export interface Sighting {
  name: string;
  /** What `basisOf` gave for the node before the cloud was read. */
  basis: string;
  present: Machine[];
  /** Machines that are gone, where the provider still tells how they ended. */
  former?: Machine[];
  /** The zones that gave a certain answer. A recorded VM in one of them that is not in `present` is gone. */
  certainZones: string[];
  /** Every zone that could hold a VM of the node gave a certain answer. */
  isWhole: boolean;
  /** A listing or an audit event showed a VM in a zone that then could not be read. */
  isUnconfirmed?: boolean;
  /** Every zone of the region was read, and none gave a certain answer. */
  isUnanswered?: boolean;
  /** A VM without this cluster's labels has the name. */
  isForeign?: boolean;
  /** The provider refuses a second machine of one name, so a launch may go ahead even if a zone could not be read. */
  isGuarded?: boolean;
  /** What an audit event said about the VM with this id. */
  event?: Cause & { id: string };
}

/**
 * A summary of the node's claim and VMs. If it has changed since a read began, the read may be older than the record,
 * and is dropped.
 */
export function basisOf(fleet: FleetDraft, name: string): string {
  const record = fleet.get(name);
  return `${fleet.head.id} ${record?.claim ?? ""} ${record?.vms.map(({ id }) => id).join() ?? ""}`;
}
