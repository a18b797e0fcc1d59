import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import sinon from "sinon";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { accountEmail, GRANTS, IDENTITY_NAMES } from "../../shared/core/deployment/identities.ts";
import { CPU, deploy, labSite, reconfigured } from "./mocks.ts";
import { PUBSUB_AGENT, SINK_WRITER } from "./stand-ins/outputs.ts";

const memberOf = (identity) => `serviceAccount:${accountEmail("demo", "lab", identity)}`;
const OBJECTS = /resource\.name\.startsWith\("projects\/_\/buckets\/demo-slurm\/objects\/lab\/([^"]*)"\)/g;

/** All that a member may do, one line for each permission or predefined role, and place. */
function powersOf({ resources, of }, member) {
  const lines = resources.flatMap(({ inputs: it }) => {
    if (it.member !== member) return [];
    const custom = of("projects.IAMCustomRole").find(({ roleId }) => it.role === `projects/demo/roles/${roleId}`);
    const on =
      it.topic ?? it.subscription ?? it.secretId ?? it.serviceAccountId?.split("/").at(-1) ?? it.bucket ?? "project";
    const conditions = it.condition?.expression.split(" || ") ?? [];
    const places = conditions.length > 0 ? conditions.map((part) => part.replace(OBJECTS, "lab/$1")) : [on];
    return (custom?.permissions ?? [it.role]).flatMap((power) => places.map((place) => `${power} ${place}`));
  });
  return [...new Set(lines)].sort();
}

const REPORT_HOSTS = "compute.instances.update project";

function expectedOf(identity) {
  const { project, database, publishes, pulls, objects, actsAsNodes, readsMungeKey } = GRANTS[identity];
  const lines = [
    ...project.map((it) => `${it} project`),
    ...database.map((it) => `${it} resource.name == "projects/demo/databases/slurmburst-lab"`),
    ...publishes.map((it) => `roles/pubsub.publisher slurmburst-lab-${it}`),
    ...pulls.map((it) => `roles/pubsub.subscriber slurmburst-lab-${it}`),
    ...objects.reads.map((it) => `storage.objects.get lab/${it}`),
    ...[...objects.creates, ...objects.writes].map((it) => `storage.objects.create lab/${it}`),
    ...objects.writes.map((it) => `storage.objects.delete lab/${it}`),
    objects.lists && "storage.objects.list demo-slurm",
    actsAsNodes && `roles/iam.serviceAccountUser ${accountEmail("demo", "lab", "node")}`,
    readsMungeKey && "roles/secretmanager.secretAccessor projects/demo/secrets/slurmburst-lab-munge-key",
  ];
  return [...new Set(lines.filter(Boolean))].sort();
}

describe("the deployment's grants", function () {
  this.timeout(120_000);
  let made;

  before(async () => {
    made = await deploy(reconfigured(await labSite(), { controller: { zone: "us-central1-a" }, login: {} }));
  });

  for (const identity of IDENTITY_NAMES) {
    it(`gives ${identity} what GRANTS lists, and nothing more`, () => {
      const expected = expectedOf(identity).filter((line) => line !== REPORT_HOSTS);
      assert.deepEqual(powersOf(made, memberOf(identity)), expected);
    });
  }

  it("lets slurmsync report hosts only where Google takes a nodeset's reports", async () => {
    const site = await labSite();
    const nodeset = { a3: { ...Object.values(site.config.nodeset)[0], machine_type: "a3-megagpu-8g" } };
    const withA3 = await deploy({
      ...site,
      config: { ...site.config, nodeset: { ...site.config.nodeset, ...nodeset } },
    });
    assert.ok(powersOf(withA3, memberOf("slurmsync")).includes(REPORT_HOSTS));
  });

  it("lets Pub/Sub sign tokens and move dead letters, and the sink publish", () => {
    const sources = made.of("pubsub.Subscription").filter(({ deadLetterPolicy }) => deadLetterPolicy);
    assert.deepEqual(powersOf(made, `serviceAccount:${PUBSUB_AGENT}`), [
      `roles/iam.serviceAccountTokenCreator ${accountEmail("demo", "lab", "invoker")}`,
      "roles/pubsub.publisher slurmburst-lab-dead-letters",
      ...sources.map(({ name }) => `roles/pubsub.subscriber ${name}`).sort(),
    ]);
    assert.deepEqual(powersOf(made, SINK_WRITER), ["roles/pubsub.publisher slurmburst-lab-interrupt"]);
  });

  it("makes no key, and replaces nobody's policy", () => {
    assert.deepEqual(
      made.resources.filter(({ kind }) => /\.Key$|iam(Binding|Policy)$/i.test(kind)),
      [],
    );
  });

  it("gives a stack that is made a week later no role id that a destroy may have blocked", async () => {
    const clock = sinon.useFakeTimers({ now: Date.now() + 7 * 86_400_000, toFake: ["Date"] });
    const later = await deploy(await labSite()).finally(() => clock.restore());
    const idsOf = ({ of }) => new Set(of("projects.IAMCustomRole").map(({ roleId }) => roleId));
    assert.ok(idsOf(later).size > 0 && idsOf(later).isDisjointFrom(idsOf(made)));
  });

  it("extends the grants to a site's own controller and node accounts", async () => {
    const [controller, email, old] = [
      "principal://pool/subject/head",
      "own@demo.iam.gserviceaccount.com",
      "old@other.iam.gserviceaccount.com",
    ];
    const settings = {
      controller: { zone: "us-central1-a" },
      nodeset: { cpu: { ...CPU, service_account: { email } } },
    };
    const other = await deploy(reconfigured(await labSite(), settings), {
      controllerMembers: [controller],
      templateAccounts: [old],
    });
    assert.deepEqual(powersOf(other, controller), expectedOf("controller"));
    assert.deepEqual(powersOf(other, `serviceAccount:${email}`), expectedOf("node"));
    const added = powersOf(other, memberOf("create")).filter((line) => !expectedOf("create").includes(line));
    assert.deepEqual(
      added,
      [old, email].map((it) => `roles/iam.serviceAccountUser ${it}`),
    );
  });

  describe("in docs/reference/deployment.md", () => {
    const page = () => readFileSync(ownFile("docs/reference/deployment.md"), "utf8");

    it("are listed with exactly the identities that have them", () => {
      const documented = new Set<string>();
      const table = page().split("### The cluster's identities")[1]?.split("\n### ")[0] ?? "";
      for (const row of table.split("\n").filter((line) => /^\| .*`/.test(line))) {
        const [who = [], powers = [], places = []] = row
          .split("|")
          .slice(1)
          .map((cell) => [...cell.matchAll(/`([^`]+)`/g)].map(([, word]) => word));
        const functions = row.startsWith("| Every function") ? IDENTITY_NAMES.slice(0, 5) : [];
        for (const identity of [...who, ...functions])
          for (const power of powers) for (const place of places) documented.add(`${identity} ${power} ${place}`);
      }
      const spelt = (line) =>
        line
          .replace(/resource.name == .*/, "DATABASE")
          .replace(/ project$/, " PROJECT")
          .replace(/ demo-slurm$/, " BUCKET")
          .replace(/ lab\/(.*)/, " $1*")
          .replace(/ \S+-node@.*/, " NODE_ACCOUNTS")
          .replace(/ \S+-munge-key$/, " KEY_SECRETS")
          .replace(" slurmburst-lab-", " ");
      const granted = IDENTITY_NAMES.flatMap((identity) =>
        expectedOf(identity).map((line) => `${identity} ${spelt(line)}`),
      );
      assert.deepEqual([...documented].sort(), granted.sort());
    });

    it("name every predefined role and API that the deployment uses", () => {
      const roles = made.resources.map(({ inputs }) => inputs.role).filter((role) => role?.startsWith("roles/"));
      const apis = made.of("projects.Service").map(({ service }) => service.split(".")[0]);
      assert.deepEqual(
        [...roles, ...apis].filter((name) => !page().includes(`\`${name}\``)),
        [],
      );
    });
  });
});
