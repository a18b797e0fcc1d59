import * as gcp from "@pulumi/gcp";
import { FIELDS } from "../shared/adapters/firestore/body.ts";
import { databaseName } from "../shared/core/deployment.ts";
import type { Scope } from "./scope.ts";

const EXPIRING_GROUP = "pages";
const COLLECTION_GROUPS = ["fleet", "nodes", "facts", EXPIRING_GROUP];

/** Documents are read by path or as whole collections, which needs no index. So there are only exemptions. */
export function addDatabase(scope: Scope): void {
  const { project, cluster, region } = scope.site;
  const { name: database } = scope.add(gcp.firestore.Database, "database", {
    project,
    name: databaseName(cluster),
    locationId: region,
    type: "FIRESTORE_NATIVE",
    // The default would leave it behind, and its name would then block the next deployment.
    deletionPolicy: "DELETE",
  });
  const exempt = (collection: string, field: string, more: Partial<gcp.firestore.FieldArgs> = {}): void => {
    const args = { project, database, collection, field, indexConfig: {}, ...more };
    scope.add(gcp.firestore.Field, `field-${collection}-${field}`, args);
  };
  for (const group of COLLECTION_GROUPS) for (const field of [FIELDS.text, FIELDS.gzip]) exempt(group, field);
  // An index on a steadily rising time would cap the collection at 500 writes a second.
  exempt(EXPIRING_GROUP, FIELDS.expiry, { ttlConfig: {} });
}
