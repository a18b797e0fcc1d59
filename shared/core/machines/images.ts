/** The image that a VM boots where the configuration names none. docs/reference/images.md has the rules. */
import type { Controller, Nodeset } from "../config/types.ts";
import { architectureOf, hasOwnGpus } from "./machine-types.ts";
import { isAtLeast } from "../slurm-conf/release.ts";

export interface DefaultImage {
  link: string;
  /** The boot disk's size where none is given. */
  diskGb: number;
}

type Kind = "cpu" | "gpu" | "arm";
type Families = { release: string } & Record<Kind, string>;

/** The only default of release 0.1.0, for x86. It is still the default wherever a newer image is not known to fit. */
export const FIRST_IMAGE: DefaultImage = {
  link: "projects/schedmd-slurm-public/global/images/family/slurm-gcp-6-11-hpc-rocky-linux-8",
  diskGb: 50,
};

/**
 * Families of Google's Advanced Compute Images, newest first. A new Slurm release gets a new row on top. The older rows
 * stay, since they serve the clusters whose controllers run those releases.
 */
const FAMILIES: [Families, ...Families[]] = [
  {
    release: "26.05",
    cpu: "aci-cpu-rocky-linux-9-slurm-2605-amd64",
    gpu: "aci-gpu-u2404-slurm-2605-cuda-132-nvidia-595-amd64",
    arm: "aci-gpu-u2404-slurm-2605-cuda-132-nvidia-595-arm64",
  },
  {
    release: "25.11",
    cpu: "aci-cpu-rocky-linux-9-slurm-2511-amd64",
    gpu: "aci-gpu-u2404-slurm-2511-cuda-130-nvidia-580-amd64",
    arm: "aci-gpu-u2404-slurm-2511-cuda-130-nvidia-580-arm64",
  },
];
/** The sizes that Cluster Toolkit gives such VMs. */
const DISK_GB: Record<Kind, number> = { cpu: 50, gpu: 100, arm: 100 };
/** NVIDIA's open kernel modules, and its drivers after 580, do not run GPUs from before Turing. */
const OLD_GPUS = /^nvidia-tesla-(k80|p4|p100|v100)(-|$)/;

/**
 * slurm-gcp's images are named for its own version. Each has at least this Slurm, and some were later rebuilt with the
 * next.
 */
const SLURM_GCP_RELEASES: Record<string, string> = {
  "6-5": "23.11",
  "6-6": "23.11",
  "6-7": "23.11",
  "6-8": "24.05",
  "6-9": "24.05",
  "6-10": "24.11",
  "6-11": "24.11",
  "6-12": "25.11",
};

/**
 * A slurmd may not be newer than its slurmctld, so the image follows `slurmVersion`, which is the controller's. A
 * fallback has the same architecture and GPUs as the first choice, so one image serves both.
 */
export function defaultNodeImage(
  nodeset: Pick<Nodeset, "machine_type" | "gpu" | "disk_size_gb">,
  slurmVersion: string | undefined,
): DefaultImage {
  const { machine_type: machineType = "", gpu, disk_size_gb: diskGb = Infinity } = nodeset;
  const families = familiesFor(slurmVersion);
  if (families === undefined) return FIRST_IMAGE;
  if (architectureOf(machineType) === "arm64") return imageOf(families, "arm");
  const image = imageOf(families, gpu || hasOwnGpus(machineType) ? "gpu" : "cpu");
  // Keep FIRST_IMAGE for GPUs that the newer image has no driver for, and for a `disk_size_gb` too small to hold that
  // image.
  return OLD_GPUS.test(gpu?.type ?? "") || diskGb < image.diskGb ? FIRST_IMAGE : image;
}

/** The release of the image families that suit this controller. Default images change only when this does. */
export function imageReleaseFor(slurmVersion: string | undefined): string | undefined {
  return familiesFor(slurmVersion)?.release;
}

function familiesFor(slurmVersion: string | undefined): Families | undefined {
  return FAMILIES.find(({ release }) => slurmVersion !== undefined && isAtLeast(slurmVersion, release));
}

/** The image that a new controller's disk is made from. An existing controller keeps the image that it began with. */
export function controllerImage({ image, machine_type: machineType }: Controller): string {
  const [newest] = FAMILIES;
  return image ?? imageOf(newest, architectureOf(machineType) === "arm64" ? "arm" : "cpu").link;
}

function imageOf(families: Families, kind: Kind): DefaultImage {
  return { link: `projects/advanced-compute-images/global/images/family/${families[kind]}`, diskGb: DISK_GB[kind] };
}

/** The Slurm release, such as `26.05`, that the name of an image or a family shows. */
export function slurmReleaseIn(link: string): string | undefined {
  const name = link.slice(link.lastIndexOf("/") + 1);
  const [, year, month] = /(?:^|-)slurm-?(2\d)-?(02|05|08|11)(?:-|$)/.exec(name) ?? [];
  if (year !== undefined) return `${year}.${month}`;
  return SLURM_GCP_RELEASES[/(?:^|-)slurm-gcp-(\d+-\d+)-/.exec(name)?.[1] ?? ""];
}
