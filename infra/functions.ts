import * as gcp from "@pulumi/gcp";
import * as pulumi from "@pulumi/pulumi";
import { FUNCTIONS, PUSH_ACK_DEADLINE_SECONDS } from "../shared/core/deployment.ts";
import { accountEmail, BUILDER, IDENTITY_NAMES, INVOKER } from "../shared/core/identities.ts";
import type { Scope } from "./scope.ts";

/** At rest a function takes about 105 MB, and `create` 230 MB. Any of them may hold the records of 50,000 nodes. */
const MEMORY_GIB = 2;
/** A request ends before Pub/Sub gives up on it and sends it again. */
const TIMEOUT_SECONDS = PUSH_ACK_DEADLINE_SECONDS - 30;
/** Requests mostly wait, and those of one instance share its copy of the records. */
const REQUESTS_PER_INSTANCE = 8;
/** All instances commit to one document, so more of them would only make each other start again. */
export const MAX_INSTANCES = 10;

/** By function name. */
export type FunctionUrls = Map<string, pulumi.Output<string>>;

/** Cloud Build's default account is either powerless or the project's editor, so builds run as one of their own. */
export function addBuilder(scope: Scope): pulumi.Output<string> {
  const { project, cluster, region } = scope.site;
  const member = `serviceAccount:${accountEmail(project, cluster, BUILDER)}`;
  const repository = scope.add(gcp.artifactregistry.Repository, "images", {
    project,
    location: region,
    repositoryId: scope.nameOf("functions"),
    format: "DOCKER",
  });
  scope.add(gcp.artifactregistry.RepositoryIamMember, "builder-writes-images", {
    project,
    location: region,
    repository: repository.repositoryId,
    role: "roles/artifactregistry.writer",
    member,
  });
  scope.add(gcp.projects.IAMMember, "builder-logs", { project, role: "roles/logging.logWriter", member });
  // The service copies the archive into a bucket of its own, and builds from there.
  const copies = ["gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-"];
  scope.add(gcp.projects.IAMMember, "builder-reads-sources", {
    project,
    role: "roles/storage.objectViewer",
    member,
    condition: {
      title: "function sources",
      expression: copies.map((start) => `resource.name.startsWith("projects/_/buckets/${start}")`).join(" || "),
    },
  });
  return pulumi.interpolate`projects/${project}/locations/${region}/repositories/${repository.repositoryId}`;
}

export function addFunctions(scope: Scope, dockerRepository: pulumi.Output<string>): FunctionUrls {
  const { project, cluster, region, bucket, prefix, configLocation, functionArchive, config } = scope.site;
  const urls: FunctionUrls = new Map();
  for (const { name } of FUNCTIONS) {
    const identity = IDENTITY_NAMES.find((each) => each === name);
    if (identity === undefined) throw new Error(`The function ${name} has no identity.`);
    const { serviceConfig, name: service } = scope.add(gcp.cloudfunctionsv2.Function, `function-${name}`, {
      project,
      location: region,
      name: scope.nameOf(name),
      buildConfig: {
        runtime: "nodejs24",
        entryPoint: name,
        source: { storageSource: { bucket, object: prefix + functionArchive.name } },
        serviceAccount: `projects/${project}/serviceAccounts/${accountEmail(project, cluster, BUILDER)}`,
        dockerRepository,
      },
      serviceConfig: {
        serviceAccountEmail: accountEmail(project, cluster, identity),
        ingressSettings: "ALLOW_INTERNAL_ONLY",
        availableCpu: "1",
        availableMemory: `${MEMORY_GIB}Gi`,
        timeoutSeconds: TIMEOUT_SECONDS,
        maxInstanceRequestConcurrency: REQUESTS_PER_INSTANCE,
        minInstanceCount: scope.options.warmInstances[name] ?? 0,
        maxInstanceCount: MAX_INSTANCES,
        environmentVariables: {
          SLURMBURST_CONFIG: configLocation,
          SLURMBURST_PROJECT: project,
          SLURMBURST_UNIVERSE_DOMAIN: config.universe_domain,
          // The service adds this one, which would otherwise show as a difference.
          LOG_EXECUTION_ID: "true",
        },
      },
    });
    scope.add(gcp.cloudrun.IamMember, `invoker-calls-${name}`, {
      project,
      location: region,
      service,
      role: "roles/run.invoker",
      member: `serviceAccount:${accountEmail(project, cluster, INVOKER)}`,
    });
    urls.set(
      name,
      serviceConfig.apply((made) => made?.uri ?? ""),
    );
  }
  return urls;
}
