import * as gcp from "@pulumi/gcp";
import * as pulumi from "@pulumi/pulumi";
import {
  FUNCTIONS,
  MAX_INSTANCES,
  PUSH_ACK_DEADLINE_SECONDS,
  REQUESTS_PER_INSTANCE,
} from "../shared/core/deployment/resources.ts";
import { accountEmail, BUILDER, IDENTITY_NAMES, INVOKER } from "../shared/core/deployment/identities.ts";
import type { Scope } from "./scope.ts";

/** At rest a function takes about 105 MB, and `create` 230 MB. Any of them may hold the records of 50,000 nodes. */
const MEMORY_GIB = 2;
/** A request ends before Pub/Sub gives up on it and sends it again. */
const TIMEOUT_SECONDS = PUSH_ACK_DEADLINE_SECONDS - 30;
/**
 * After a failed build the function must be replaced. Otherwise Pulumi would send an update that changes nothing, and
 * take the function for mended.
 */
const REPLACE_IF_FAILED = { replaceOnChanges: ["#initerror"], deleteBeforeReplace: true };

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
  // Cloud Run functions copy the source archive into a bucket of their own, and build from there.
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
    const args = {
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
          // Google adds this variable by itself. If it were left out here, Pulumi would show it as a difference.
          LOG_EXECUTION_ID: "true",
        },
      },
    };
    const made = scope.add(gcp.cloudfunctionsv2.Function, `function-${name}`, args, REPLACE_IF_FAILED);
    scope.add(gcp.cloudrun.IamMember, `invoker-calls-${name}`, {
      project,
      location: region,
      // Passing the output, not the plain name, makes Pulumi grant this again when the function is replaced, which
      // loses its policy.
      service: made.name,
      role: "roles/run.invoker",
      member: `serviceAccount:${accountEmail(project, cluster, INVOKER)}`,
    });
    urls.set(name, urlOf(name, made));
    // The first function gets a stage of its own: it makes Google's source bucket in the region, and others that race
    // it get a 409.
    if (urls.size === 1) scope.endStage();
  }
  return urls;
}

/** A function that failed to build has no URL, and a subscription with an empty one would push nothing. */
function urlOf(name: string, { urn, serviceConfig }: gcp.cloudfunctionsv2.Function): pulumi.Output<string> {
  return pulumi.all([urn, serviceConfig]).apply(([id, service]) => {
    // A preview may know no URL yet.
    if (service?.uri || pulumi.runtime.isDryRun()) return service?.uri ?? "";
    throw new pulumi.RunError(`The function ${name} has no URL, as its build failed. Run: pulumi up --replace '${id}'`);
  });
}
