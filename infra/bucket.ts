import * as gcp from "@pulumi/gcp";
import * as pulumi from "@pulumi/pulumi";
import type { Scope } from "./scope.ts";
import type { Upload } from "./site.ts";

export function addBucket(scope: Scope): void {
  if (scope.options.existingBucket) return;
  const { project, bucket, region } = scope.site;
  scope.add(gcp.storage.Bucket, "bucket", {
    project,
    name: bucket,
    location: region,
    // Conditions on object names need it.
    uniformBucketLevelAccess: true,
    publicAccessPrevention: "enforced",
    // The report is replaced every few seconds, and each old copy would be kept and billed for a week.
    softDeletePolicy: { retentionDurationSeconds: 0 },
    // It holds reports and consoles that Pulumi does not know of.
    forceDestroy: true,
  });
}

export function addObjects(scope: Scope, uploads: Upload[]): void {
  const { bucket, prefix } = scope.site;
  for (const upload of uploads) {
    // Text is changed in place, so the functions never find the configuration missing.
    const body = "path" in upload ? { source: new pulumi.asset.FileAsset(upload.path) } : { content: upload.text };
    const args = { bucket, name: prefix + upload.name, ...body };
    // Where the provider replaces an object, deleting the old one afterwards would delete the new one of that name.
    scope.add(gcp.storage.BucketObject, `object-${upload.name}`, args, { deleteBeforeReplace: true });
  }
}
