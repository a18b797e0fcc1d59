/**
 * Keeps Slurm's generated files the same on both controllers. The primary's agent publishes those that slurmctld has
 * taken, and a standby writes them beside its own slurm.conf, which its slurmctld reads again when it takes over.
 *
 * Each publication has a serial number, which is written beside slurm.conf before it is published. A standby takes only
 * a higher one than it finds there. So where the hosts share that folder, it never writes, and undoes no newer change.
 */
import { dirname, join } from "node:path";
import { z } from "zod";
import { readSlurmFiles, type Texts, writeSlurmFiles } from "../../../shared/adapters/slurm/conf-files.ts";
import { type Definition, definitionSchema } from "../../../shared/core/change/formats.ts";
import { OBJECTS } from "../../../shared/core/deployment/resources.ts";
import { decodeOr, defineFormat } from "../../../shared/core/formats/all-formats.ts";
import { JOB_SUBMIT_FILE } from "../../../shared/core/slurm-conf/job-submit.ts";
import { YAML_FILE } from "../../../shared/core/slurm-conf/topology-choice.ts";
import type { Blob, Blobs } from "../../../shared/ports/blobs.ts";
import { KEPT_NAME as KEPT_TOPOLOGY } from "../slurm-files/topology-change.ts";
import { readTopologySite } from "../slurm-files/topology-site.ts";

const SERIAL_NAME = "slurmburst-files-serial";
/** A site may have its own file of these names, which is neither published nor removed. */
const SOMETIMES_OURS: string[] = [JOB_SUBMIT_FILE, YAML_FILE];
const OUR_FIRST_LINE = /^(#|--) Written by slurmburst/;
const NAMES = [...SOMETIMES_OURS, KEPT_TOPOLOGY, "cloud_gres.conf", "cloud_topology.conf", "cloud.conf"];

const copySchema = z.object({
  serial: z.int(),
  definition: definitionSchema,
  files: z.array(z.object({ name: z.string(), text: z.string() })),
});
type Copy = z.infer<typeof copySchema>;
const COPY = defineFormat("copy of Slurm's files", 1, copySchema);

export function serialPath(confPath: string): string {
  return join(dirname(confPath), SERIAL_NAME);
}

export class SlurmCopy {
  readonly #blobs: Blobs;
  readonly #confPath: string;
  readonly #dir: string;
  #blob: Blob | undefined;
  #copy: Copy | undefined;

  constructor(blobs: Blobs, confPath: string) {
    this.#blobs = blobs;
    this.#confPath = confPath;
    this.#dir = dirname(confPath);
  }

  /** What the files that `read` last found were made from. */
  get definition(): Definition | undefined {
    return this.#copy?.definition;
  }

  async read(): Promise<Copy | undefined> {
    const blob = await this.#blobs.read(OBJECTS.slurmFiles, this.#blob);
    if (blob !== this.#blob) this.#copy = blob && decodeOr(COPY, blob.text, () => undefined);
    this.#blob = blob;
    return this.#copy;
  }

  /** Call it only while slurmctld runs the files on disk. */
  async publish(definition: Definition): Promise<void> {
    const [last, files, own] = await Promise.all([this.read(), this.#ownFiles(), this.#ownSerial()]);
    const isPublished = last?.serial === own && COPY.encode({ serial: own, definition, files }) === this.#blob?.text;
    if (isPublished) return;
    const serial = Math.max(own, last?.serial ?? 0) + 1;
    await writeSlurmFiles(this.#dir, { [SERIAL_NAME]: `${serial}\n` });
    await this.#blobs.write(
      OBJECTS.slurmFiles,
      COPY.encode({ serial, definition, files }),
      this.#blob?.version ?? null,
    );
  }

  /** Writes the files that `read` last found, if they are newer than this host's. Returns the names of the changed ones. */
  async take(): Promise<string[]> {
    const copy = this.#copy;
    if (!copy || copy.serial <= (await this.#ownSerial())) return [];
    const files: Texts = Object.fromEntries((await this.#ownFiles()).map(({ name }) => [name, undefined]));
    // slurm-gcp's file would override cloud_topology.conf.
    if ((await readTopologySite(this.#confPath)).yamlBy === "slurm-gcp") files[YAML_FILE] = undefined;
    for (const { name, text } of copy.files) if (NAMES.includes(name)) files[name] = text;
    return Object.keys(await writeSlurmFiles(this.#dir, { ...files, [SERIAL_NAME]: `${copy.serial}\n` }));
  }

  /** Whether this host has the files that `read` last found, if it found any. */
  async isOnDisk(): Promise<boolean> {
    return !this.#copy || JSON.stringify(await this.#ownFiles()) === JSON.stringify(this.#copy.files);
  }

  async #ownFiles(): Promise<Copy["files"]> {
    return Object.entries(await readSlurmFiles(this.#dir, NAMES)).flatMap(([name, text]) =>
      text === undefined || (SOMETIMES_OURS.includes(name) && !OUR_FIRST_LINE.test(text)) ? [] : { name, text },
    );
  }

  async #ownSerial(): Promise<number> {
    return Number.parseInt((await readSlurmFiles(this.#dir, [SERIAL_NAME]))[SERIAL_NAME] ?? "", 10) || 0;
  }
}
