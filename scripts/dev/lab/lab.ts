import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startupScript } from "../../../infra/controller/startup.ts";
import { readCustomScripts } from "../../../infra/custom-scripts.ts";
import { loginNodeMetadata } from "../../../infra/login-metadata.ts";
import { readSite, type Site } from "../../../infra/site.ts";
import { layoutOf } from "../../../emulator/local/layout.ts";
import { tokenOf } from "../../../emulator/local/shell-env.ts";
import { type DescribedVm, type MetadataServer, serveMetadata } from "../../../emulator/metadata/server.ts";
import { loginNames } from "../../../shared/core/config/login.ts";
import { parseConfig } from "../../../shared/core/config/reading/parse.ts";
import { OBJECTS } from "../../../shared/core/deployment/resources.ts";
import { type LabCloud, STAGING_MS, startCloud, upload } from "./cloud.ts";
import { BRIDGE_ADDRESS, UNIVERSE_DOMAIN } from "./front.ts";
import { Host, type HostKind } from "./host.ts";
import { NODE_MIRROR, NPM_REGISTRY, serveMirror } from "./mirror.ts";

/** The keys of a configuration that say where it is deployed. */
const PLACE = {
  slurm_cluster_name: "lab",
  project: "lab-project",
  bucket_path: "gs://lab-bucket/lab",
  universe_domain: UNIVERSE_DOMAIN,
  controller: { zone: "us-central1-a", node_mirror: NODE_MIRROR, npm_registry: NPM_REGISTRY },
};

/** The file is sparse. */
const STATE_DISK_SIZE = "2G";

export interface LabVm {
  name: string;
  host: Host;
  metadata: MetadataServer;
}

/**
 * A deployment on real hosts: a controller that boots from the stack's startup script, and a host for each VM that the
 * functions make. It must run under enter.sh. The product's scripts run unchanged, because only their settings differ:
 * `universe_domain` leads to the emulators over TLS, `GCE_METADATA_HOST` to each host's own metadata server, and
 * `node_mirror` and `npm_registry` to a mirror of this checkout's Node and packages.
 */
export class Lab {
  readonly dir: string;
  readonly cloud: LabCloud;
  /** Every boot so far, the oldest first. */
  readonly boots: LabVm[] = [];
  /** The VMs that start again when they next go off. From outside, a container's reboot looks like a power-off. */
  readonly restarting = new Set<string>();
  #site: Site;
  #isClosed = false;
  /** Also names its boot disk. */
  #controllerId = 1;
  readonly #closeMirror: () => void;

  /** `settings`: the rest of the configuration. Custom scripts are read from DIR/scripts. */
  static async start(dir: string, settings: object, nodeKind: HostKind): Promise<Lab> {
    if (!process.env.LAB_CGROUP) throw new Error("The lab needs its own network. Run ./scripts/test --hosts.");
    const layout = layoutOf(dir);
    const shared = join(dir, "shared");
    for (const folder of [layout.log, layout.run, join(dir, "scripts"), shared]) mkdirSync(folder, { recursive: true });
    execFileSync("mount", ["--bind", "--make-shared", shared, shared]);
    execFileSync("truncate", ["--size", STATE_DISK_SIZE, join(dir, "state-disk.img")]);
    const [site, closeMirror] = await Promise.all([siteIn(dir, settings), serveMirror(layout.run)]);
    const lab = new Lab(dir, site, await startCloud(site, layout), closeMirror);
    lab.#followVms(nodeKind);
    await lab.bootController();
    return lab;
  }

  private constructor(dir: string, site: Site, cloud: LabCloud, closeMirror: () => void) {
    this.dir = dir;
    this.#site = site;
    this.cloud = cloud;
    this.#closeMirror = closeMirror;
  }

  get controller(): Host {
    return this.vm(this.#site.config.slurm_control_host).host;
  }

  /** The newest boot of that name. */
  vm(name: string): LabVm {
    const found = this.boots.findLast((each) => each.name === name);
    if (!found) throw new Error(`${name} has not booted.`);
    return found;
  }

  /**
   * What `pulumi up` does after an edit. The archives are not built again: that keeps this process busy for many
   * seconds, in which the emulated cloud would answer nobody.
   */
  async deploy(settings: object): Promise<void> {
    const configFiles = [{ name: OBJECTS.config, text: configText(settings) }];
    const { config } = parseConfig(configFiles);
    const scripts = await readCustomScripts(join(this.dir, "scripts"), config);
    this.#site = { ...this.#site, config, configFiles };
    upload(this.cloud.storage, { ...this.#site, scripts, tarball: undefined });
  }

  async bootController(): Promise<void> {
    const { controller, slurm_control_host: name, slurm_control_addr: address = "" } = this.#site.config;
    if (!controller) throw new Error("The lab's configuration has no controller.");
    const items = [{ key: "startup-script", value: startupScript(this.#site, controller) }];
    const properties = { metadata: { items }, serviceAccounts: [{}] };
    await this.#boot(
      { id: String(this.#controllerId), name, address, spot: false, properties },
      "container",
      "controller",
    );
  }

  /** Cuts the controller's power, and boots a VM of its name and address from a new boot disk. */
  async replaceController(): Promise<void> {
    await this.controller.cutPower();
    this.#controllerId++;
    await this.bootController();
  }

  /** Boots the login node of that index. Its address lies between the controllers' and those of the compute nodes. */
  bootLogin(index = 0): Promise<LabVm> {
    const { config } = this.#site;
    const name = loginNames(config)[index];
    if (name === undefined) throw new Error(`The lab's configuration has no login node ${index}.`);
    const items = Object.entries(loginNodeMetadata(config)).map(([key, value]) => ({ key, value }));
    const properties = { metadata: { items }, serviceAccounts: [{}] };
    const vm = { id: `10${index}`, name, address: `10.128.0.${100 + index}`, spot: false, properties };
    return this.#boot(vm, "container", "login");
  }

  /** Boots the site's own second controller. `prelude` runs before the stack's startup script, which installs the rest. */
  async bootBackup(prelude: string): Promise<Host> {
    const { controller, slurm_backup_controller_name: name, slurm_backup_controller_ip: address } = this.#site.config;
    if (!controller || !name || !address) throw new Error("The lab's configuration has no backup controller.");
    const value = startupScript(this.#site, controller).replace("\n", () => `\n${prelude}\n`);
    const properties = { metadata: { items: [{ key: "startup-script", value }] }, serviceAccounts: [{}] };
    return (await this.#boot({ id: "backup", name, address, spot: false, properties }, "container", "controller")).host;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.boots.map(({ host }) => host.cutPower()));
    this.#closeMirror();
    await this.cloud.close();
  }

  /**
   * Ends hosts as Compute does: it gives the notice, presses the power button at once, and cuts the power when the time
   * to shut down is over.
   */
  #followVms(kind: HostKind): void {
    const { compute } = this.cloud;
    const booted = new Map<string, Promise<LabVm>>();
    const start = (vm: DescribedVm): void => {
      const boot = this.#boot(vm, kind, "node");
      booted.set(vm.id, boot);
      void boot.then(({ host }) => host.ended).then(() => afterPowerOff(vm));
    };
    const afterPowerOff = async (vm: DescribedVm): Promise<void> => {
      if (!this.restarting.delete(vm.name)) return void compute.faults.guestTerminate(vm.id);
      await sleep(STAGING_MS);
      if (!this.#isClosed) start(vm);
    };
    compute.onVmChange(({ vm, to, cause }) => {
      if (to === "RUNNING") return start(vm);
      void booted.get(vm.id)?.then(({ host, metadata }) => {
        if (to !== "STOPPING") return host.cutPower();
        if (cause === "preempt") metadata.givePreemptionNotice();
        if (cause === "maintenance") metadata.giveMaintenanceNotice();
        return host.pressPowerButton();
      });
    });
  }

  async #boot(vm: DescribedVm, kind: HostKind, identity: "controller" | "node" | "login"): Promise<LabVm> {
    const { name, address, properties } = vm;
    const { certificate, names } = this.cloud.front;
    const items = [...(properties.metadata?.items ?? []), { key: "lab-certificate", value: certificate }];
    const described = { ...vm, properties: { ...properties, metadata: { items } } };
    const metadata = await serveMetadata(described, this.#site.project, tokenOf(identity), BRIDGE_ADDRESS);
    const variables = {
      GCE_METADATA_HOST: metadata.host,
      NODE_EXTRA_CA_CERTS: "/etc/ssl/certs/ca-certificates.crt",
      LAB_NAME: name,
      LAB_ADDRESS: address,
      LAB_SERVICES: names.join(","),
    };
    const disk = join(this.dir, "hosts", `${vm.id}-${name}`);
    const hasStateDisk = name === this.#site.config.slurm_control_host && this.#site.config.controller?.state_disk;
    const stateDisk = hasStateDisk ? join(this.dir, "state-disk.img") : undefined;
    const host = new Host({ kind, address, disk, stateDisk, shared: join(this.dir, "shared"), variables });
    void host.ended.then(() => metadata.close());
    const boot = { name, host, metadata };
    this.boots.push(boot);
    return boot;
  }
}

function configText(settings: { controller?: object }): string {
  return JSON.stringify({ ...PLACE, ...settings, controller: { ...PLACE.controller, ...settings.controller } });
}

function siteIn(dir: string, settings: object): Promise<Site> {
  const path = join(dir, "config.yaml");
  writeFileSync(path, configText(settings));
  return readSite(path, { scriptsDir: join(dir, "scripts"), buildDir: join(dir, "releases") });
}
