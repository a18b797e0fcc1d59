/**
 * Walks a tree of text beside its schema, gives each scalar its type, and leaves out what is unset or wrong.
 * The schema accepts what remains, so checks across keys can run and report in the same pass.
 */
import { z } from "zod";
import { isMapping, type Mapping } from "./documents.ts";
import { type Findings, type KeyPath, quote } from "./findings.ts";
import { isClosed, judgeOtherKey } from "./other-keys.ts";
import { NAMED_SCOPES } from "../../budgets/scope.ts";
import { isOff } from "../refusals.ts";
import { budgetSchema } from "../schema/budget-schema.ts";
import { ADDED_KEYS } from "../schema/config-schema.ts";
import { warmSparesSchema } from "../schema/spares-schema.ts";
import { slurmValue, verbatim, wordOrNothing } from "../schema/values.ts";

/**
 * Any way to write "off", such as `false`, `0` or `{}`, leaves these keys unset, whatever their type. Configurations
 * that earlier releases accepted rely on it.
 */
const FEATURE_KEYS = new Set([
  "nodeset_condor",
  "partition_nodeset_condor",
  "fast_start",
  "weight_by_cost",
  "warm_spares",
  "budgets",
  "rollout",
  "task_prolog_scripts",
  "task_epilog_scripts",
  "enable_slurm_auth",
  "metadata",
  "tags",
  "additional_networks",
  "bandwidth_tier",
  "enable_shielded_vm",
  "slurm_backup_controller_name",
  "slurm_backup_controller_ip",
]);
/** An entry of these lists asks for an external address, even if it sets nothing. */
const ADDRESS_LISTS = new Set<unknown>(["access_config", "ipv6_access_config"]);

type Schema = z.core.$ZodType;

function sift(schema: Schema, value: unknown, path: KeyPath, findings: Findings): unknown {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return sift(schema.unwrap(), value, path, findings);
  }
  if (isUnset(value)) return schema === slurmValue || isRemoval(schema, value) ? "" : undefined;
  if (schema === warmSparesSchema)
    return sift(warmSparesSchema.options[typeof value === "string" ? 0 : 1], value, path, findings);
  if (schema instanceof z.ZodUnion && schema.options[0] instanceof z.ZodBoolean && schema.options[1]) {
    const kept = sift(schema.options[isMapping(value) ? 1 : 0] ?? schema, value, path, findings);
    return kept === false ? undefined : kept;
  }
  if (schema instanceof z.ZodArray) return siftList(schema, value, path, findings);
  if (!(schema instanceof z.ZodObject || schema instanceof z.ZodRecord))
    return siftScalar(schema, value, path, findings);
  if (Array.isArray(value) && value.length === 0) return undefined;
  if (!isMapping(value)) return refuse(value, "a mapping of `key: value` lines", path, findings);
  if (schema instanceof z.ZodRecord) return siftRecord(schema, value, path, findings);
  if (isBlank(schema, value)) return ADDRESS_LISTS.has(path.at(-2)) ? {} : undefined;
  if (schema === budgetSchema) checkScopeIsNamed(value, path, findings);
  const { fields, isComplete } = siftFields(schema, value, path, findings);
  return isComplete ? fields : undefined;
}

export function siftFields(
  schema: z.ZodObject,
  mapping: Mapping,
  path: KeyPath,
  findings: Findings,
): { fields: Mapping; isComplete: boolean } {
  const shape = new Map<string, Schema>(Object.entries(schema.shape));
  const fields: Mapping = {};
  for (const [key, value] of Object.entries(mapping)) {
    const field = shape.get(key);
    if (field === undefined) judgeOtherKey(schema, path, mapping, key, findings);
    if (field === undefined || isTurnedOff(key, value) || isIdleRunLimit(mapping, key, field)) continue;
    const read = (): unknown => sift(field, value, [...path, key], findings);
    const kept = ADDED_KEYS.has(key) && !isClosed(schema) ? findings.leniently(read) : read();
    if (kept !== undefined) fields[key] = kept;
  }
  let isComplete = true;
  for (const [key, field] of shape) {
    const expected = key in fields ? undefined : expectation(field, undefined);
    if (expected === undefined) continue;
    isComplete = false;
    if (!findings.isFaulty([...path, key])) findings.problem([...path, key], `it is missing. Write ${expected}.`);
  }
  return { fields, isComplete };
}

/** If an empty `account` counted as unset, one team's limit would hold the whole cluster's jobs. */
function checkScopeIsNamed(budget: Mapping, path: KeyPath, findings: Findings): void {
  const [key, other] = NAMED_SCOPES.filter((each) => Object.hasOwn(budget, each));
  if (key !== undefined && other === undefined && isUnset(budget[key]))
    findings.problem([...path, key], "it is empty. Write a name, or leave the key out for the whole cluster.");
}

function isTurnedOff(key: string, value: unknown): boolean {
  // In `metadata`, `enabled: false` is an item like any other, and does not turn the whole mapping off.
  if (key === "metadata" && isMapping(value) && Object.keys(value).length > 0) return false;
  return (FEATURE_KEYS.has(key) && isOff(value)) || (key === "bandwidth_tier" && value === "platform_default");
}

/** Toolkit once wrote a run limit of two weeks, which Compute does not take, even where `dws_flex` is off. */
function isIdleRunLimit(mapping: Mapping, key: string, field: Schema): boolean {
  if (key !== "max_run_duration" || typeof mapping.enabled !== "string") return false;
  return truthOf(mapping.enabled) === false && expectation(field, Number(mapping[key])) !== undefined;
}

function siftRecord(schema: z.ZodRecord, mapping: Mapping, path: KeyPath, findings: Findings): Mapping {
  const entries = Object.entries(mapping).flatMap(([key, value]): [string, unknown][] => {
    const at = [...path, key];
    const expected = expectation(schema.keyType, key);
    if (expected !== undefined) findings.problem(at, `this is not a valid key. Write ${expected}.`);
    // A name with nothing under it is an entry that lacks its settings, not one that is absent.
    const { valueType } = schema;
    const given = valueType instanceof z.ZodObject && (isUnset(value) || isBlank(valueType, value)) ? {} : value;
    const kept = expected === undefined ? sift(valueType, given, at, findings) : undefined;
    return kept === undefined ? [] : [[key, kept]];
  });
  return Object.fromEntries(entries);
}

function siftList(schema: z.ZodArray, value: unknown, path: KeyPath, findings: Findings): unknown[] | undefined {
  if (isMapping(value) && Object.keys(value).length === 0) return undefined;
  const items: unknown = typeof value === "string" && schema.element instanceof z.ZodString ? value.split(",") : value;
  if (!Array.isArray(items)) return refuse(value, "a list, as in [a, b]", path, findings);
  return items
    .map((item, index) => sift(schema.element, item, [...path, index], findings))
    .filter((item) => item !== undefined);
}

function siftScalar(schema: Schema, value: unknown, path: KeyPath, findings: Findings): unknown {
  const typed = typeof value === "string" && schema !== verbatim ? typedAs(schema, value.trim()) : value;
  const expected = expectation(schema, typed);
  return expected === undefined ? typed : refuse(value, expected, path, findings);
}

function typedAs(schema: Schema, text: string): unknown {
  if (schema instanceof z.ZodNumber) return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : text;
  if (schema instanceof z.ZodBoolean) return truthOf(text) ?? text;
  if (!(schema instanceof z.ZodEnum)) return text;
  return schema.options.find((option) => String(option).toLowerCase() === text.toLowerCase()) ?? text;
}

export function truthOf(text: string): boolean | undefined {
  if (/^(true|yes|on)$/i.test(text)) return true;
  return /^(false|no|off)$/i.test(text) ? false : undefined;
}

/** What the schema wants instead of this value; undefined if the value will do. */
export function expectation(schema: Schema, value: unknown): string | undefined {
  return z.safeParse(schema, value).error?.issues[0]?.message;
}

function refuse(value: unknown, expected: string, path: KeyPath, findings: Findings): undefined {
  const shown = typeof value === "string" ? quote(value) : Array.isArray(value) ? "a list" : "a mapping";
  findings.problem(path, `${shown} is not valid here. Write ${expected}.`);
}

function isUnset(value: unknown): boolean {
  return value === null || value === undefined || (typeof value === "string" && value.trim() === "");
}

function isRemoval(schema: unknown, value: unknown): boolean {
  const inner = schema instanceof z.ZodOptional || schema instanceof z.ZodDefault ? schema.unwrap() : schema;
  return inner === wordOrNothing && typeof value === "string";
}

/** Terraform writes an unset object as one whose keys are all unset. */
function isBlank(schema: z.ZodObject, value: unknown): boolean {
  const entries = isMapping(value) ? Object.entries(value) : [];
  return (
    entries.length > 0 &&
    entries.every(
      ([key, field]) => Object.hasOwn(schema.shape, key) && isUnset(field) && !isRemoval(schema.shape[key], field),
    )
  );
}
