import assert from "node:assert/strict";
import { addTemplates } from "../../../infra/templates.ts";
import { testConfig } from "../../support/config.ts";

describe("the deployment of a cluster with TPUs", () => {
  it("makes instance templates for its VM nodesets only", () => {
    const nodeset_tpu = { t: { zone: "us-central2-b", node_type: "v4-8" } };
    const config = testConfig({ bucket_path: "gs://site/lab", nodeset_tpu });
    const regions = [];
    addTemplates({
      site: { project: "demo", config },
      add: (_type, _name, { region }) => regions.push(region),
    } as never);
    assert.deepEqual(regions, ["us-central1"]);
  });
});
