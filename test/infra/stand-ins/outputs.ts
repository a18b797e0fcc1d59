export const PUBSUB_AGENT = "service-42@gcp-sa-pubsub.iam.gserviceaccount.com";
export const SINK_WRITER = "serviceAccount:service-42@gcp-sa-logging.iam.gserviceaccount.com";

/** A resource's inputs, and what Google adds to them that the program reads. */
export function outputsOf(type, inputs) {
  const computed = {
    Function: { serviceConfig: { ...inputs.serviceConfig, uri: `https://${inputs.name}.run.invalid` } },
    IAMCustomRole: { name: `projects/${inputs.project}/roles/${inputs.roleId}` },
    ServiceIdentity: { email: PUBSUB_AGENT },
    ProjectSink: { writerIdentity: SINK_WRITER },
    Disk: { selfLink: `disks/${inputs.name}` },
  };
  return { ...inputs, ...computed[type.split(":").at(-1)] };
}
