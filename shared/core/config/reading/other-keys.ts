/** Decides about a key that the schema lacks: refused, misplaced, mistyped, harmless or unknown. */
import { z } from "zod";
import { isMapping, type Mapping } from "./documents.ts";
import { type Findings, type KeyPath, nearMiss, resembling } from "./findings.ts";
import { CONTROLLER_SETUP_KEYS, HARMLESS_KEYS } from "../harmless-keys.ts";
import { MODULE_INPUTS, type ModuleInput } from "../module-inputs.ts";
import { isOff, REFUSALS, type Section } from "../refusals.ts";
import { condorNodesetSchema } from "../schema/condor-schema.ts";
import { ADDED_KEYS, configSchema, nodesetSchema, partitionSchema, tpuNodesetSchema } from "../schema/config-schema.ts";
import { vmSettingsSchema } from "../schema/vm-schema.ts";

const SECTIONS: { section: Section; schema: z.ZodObject; place: string }[] = [
  { section: "nodeset", schema: nodesetSchema, place: "into a nodeset" },
  { section: "partitions", schema: partitionSchema, place: "into a partition" },
  { section: "top", schema: configSchema, place: "to the top level" },
  { section: "nodeset_tpu", schema: tpuNodesetSchema, place: "into a TPU nodeset, under nodeset_tpu" },
];

/** Keys that earlier releases ignored at the wrong level, so that they are a fault there. */
const ONCE_IGNORED = new Set(["network_storage", ...Object.keys(vmSettingsSchema.shape), ...ADDED_KEYS]);

/** `path` leads to `mapping`, which holds `key`. */
export function judgeOtherKey(
  schema: z.ZodObject,
  path: KeyPath,
  mapping: Mapping,
  key: string,
  findings: Findings,
): void {
  const section = SECTIONS.find((entry) => entry.schema === schema)?.section;
  const refusals = REFUSALS.filter(
    ([where]) => where === (schema === condorNodesetSchema ? "nodeset_condor" : section),
  );
  const [at, value] = [[...path, key], mapping[key]];

  const refusal = refusals.find(([, keys]) => keys.includes(key));
  if (refusal && isOff(value)) return;
  if (refusal) return ADDED_KEYS.has(key) ? findings.fault(at, refusal[2]) : findings.problem(at, refusal[2]);

  if (isHarmless(path, key)) {
    const harm = section === "top" && !isOff(value) && harmOf(key, mapping);
    if (harm) findings.fault(at, harm);
    return findings.notUsed(at);
  }

  const input = MODULE_INPUTS.find(({ sections, keys }) => section && sections.includes(section) && keys.includes(key));
  if (input?.metBy !== undefined && !isOff(mapping[input.metBy])) return findings.notUsed(at);
  if (input) return judgeInput(input, at, value, findings);

  const home = section && SECTIONS.find((entry) => Object.hasOwn(entry.schema.shape, key));
  if (home) {
    if (isOff(value)) return findings.notUsed(at);
    const move = `this key has no effect here. Move it ${home.place}.`;
    if (!ONCE_IGNORED.has(key)) return findings.problem(at, move);
    findings.fault(at, move);
    return findings.notUsed(at);
  }

  const known = Object.keys(schema.shape);
  const longKnown = [...known, ...refusals.flatMap(([, keys]) => keys)].filter((name) => !ADDED_KEYS.has(name));
  const meant = nearMiss(key, longKnown);
  if (meant !== undefined) {
    findings.excuse([...path, meant]);
    const cure = refusals.find(([, keys]) => keys.includes(meant))?.[2];
    return findings.problem(at, `unknown key. ${cure ? `If ${meant} is meant, ${cure}` : `Did you mean ${meant}?`}`);
  }
  if (isClosed(schema)) return findings.problem(at, `unknown key. Use ${known.join(", ")}.`);
  findings.notUsed(at);
  // A top-level key that begins with `x-` only holds anchors.
  if (section === "top" && key.startsWith("x-")) return;
  const guess = resembling(key, known);
  findings.caution(at, `unknown key, which has no effect. ${guess ? `Did you mean ${guess}?` : "Remove it."}`);
}

/** Whether a mapping refuses every key that it does not know, as it did in every release. */
export function isClosed(schema: z.ZodObject): boolean {
  return schema.def.catchall instanceof z.ZodNever;
}

function isHarmless(path: KeyPath, key: string): boolean {
  const holder = path.findLast((step) => typeof step === "string") ?? "";
  return holder === "extra_logging_flags" || HARMLESS_KEYS.get(holder)?.includes(key) === true;
}

/** The cause and the cure, where another top-level key makes a harmless one matter. */
function harmOf(key: string, top: Mapping): string | undefined {
  if (!isOff(top.controller) && key === "cloudsql_secret") {
    return "the controller that the deployment makes does not get this. Name the database in controller.accounting.database, and remove this setting.";
  }
  if (!isOff(top.controller) && CONTROLLER_SETUP_KEYS.includes(key)) {
    return "the controller that the deployment makes does not get this. Set it up on the controller, and remove this setting.";
  }
  if (key === "login_groups" && isMapping(top.login)) {
    return "the login nodes form one group. Move its settings to login_network_storage and login_startup_scripts_timeout.";
  }
  if (key === "controller_network_attachment" && isOff(top.slurm_control_addr) && isOff(top.controller)) {
    return "nodes would not find the controller. Copy slurm_control_addr from controller_addr.yaml in slurm-gcp's bucket.";
  }
  return undefined;
}

function judgeInput(input: ModuleInput, at: KeyPath, value: unknown, findings: Findings): void {
  findings.notUsed(at);
  // Terraform writes an unset object as one whose keys are all unset.
  const parts = (isMapping(value) ? Object.values(value) : [value].flat()).filter((part) => (part ?? "") !== "");
  const isAll = (pattern: RegExp): boolean => parts.every((part) => typeof part === "string" && pattern.test(part));
  if (parts.length === 0 || (input.idle ? isAll(input.idle) : isOff(value))) return;
  if (input.toolkitDefault && isAll(input.toolkitDefault)) findings.caution(at, input.causeAndCure);
  else findings.fault(at, input.causeAndCure);
}
