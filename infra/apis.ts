import * as gcp from "@pulumi/gcp";
import type { Scope } from "./scope.ts";

const APIS = [
  "artifactregistry",
  "cloudbuild",
  "cloudfunctions",
  "cloudresourcemanager",
  "cloudscheduler",
  "compute",
  "firestore",
  "iam",
  "iamcredentials",
  "logging",
  "monitoring",
  "pubsub",
  "run",
  "secretmanager",
  "storage",
];

export function enableApis(scope: Scope): void {
  const hasTpus = Object.values(scope.site.config.nodeset).some(({ tpu }) => tpu);
  for (const api of hasTpus ? [...APIS, "tpu"] : APIS) {
    scope.add(gcp.projects.Service, `api-${api}`, {
      project: scope.site.project,
      service: `${api}.googleapis.com`,
      // Another cluster, or anything else in the project, may use it.
      disableOnDestroy: false,
    });
  }
}
