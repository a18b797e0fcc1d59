/** Takes the place of Pulumi's bridge: it writes what the component declares in the words of the Terraform provider. */
import assert from "node:assert/strict";
import { deploy } from "../mocks.ts";
import { outputsOf } from "../stand-ins/outputs.ts";

/** Pulumi's modules whose resources Terraform begins with other words. */
const PREFIXES = {
  artifactregistry: "artifact_registry",
  cloudfunctionsv2: "cloudfunctions2",
  cloudrun: "cloud_run_service",
  cloudscheduler: "cloud_scheduler",
  projects: "project",
  secretmanager: "secret_manager",
  serviceaccount: "service_account",
};
/**
 * The stack, the component, its dynamic resources, and one resource that only Google's beta provider has. They keep
 * their place in the order.
 */
const PLACEHOLDERS = /^slurmburst:|^pulumi:|^pulumi-nodejs:|ServiceIdentity$/;
/** Encloses a reference while it passes through the program as an output. No input has this character. */
const MARK = "\u2063";

const snake = (name: string) =>
  name
    .replace("IAM", "Iam")
    .replace(/(?<=[a-z0-9])[A-Z]/g, "_$&")
    .toLowerCase();
const camel = (name: string) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const labelOf = (name: string) => name.replace(/[^\w-]/g, "_");
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, it]) => [key, change(it)]));

/** `kind` is such as `pubsub.Topic`. */
function typeOf(kind: string): string {
  if (PLACEHOLDERS.test(kind)) return "terraform_data";
  const [module = "", name = ""] = kind.split(".");
  return name === "Account" ? "google_service_account" : `google_${PREFIXES[module] ?? module}_${snake(name)}`;
}

/** Every string that the program reads from a resource is the provider's own, by a reference. */
function referTo(schemas, { type, name, inputs }) {
  const state = outputsOf(type, inputs);
  if (PLACEHOLDERS.test(type)) return { id: name, state };
  const own = typeOf(type.replace(/^gcp:(\w+)\/\w+:/, "$1."));
  const reference = (path: string) => `${MARK}${own}.${labelOf(name)}.${path}${MARK}`;
  // The program decides by a disk's image, and so needs more than a reference to it.
  for (const [key, { type }] of Object.entries<{ type }>(schemas[own].block.attributes))
    if (type === "string" && key !== "image") state[camel(key)] = reference(key);
  if (state.serviceConfig) state.serviceConfig.uri = reference("service_config[0].uri");
  return { id: reference("id"), state };
}

/** Terraform reads each string as a template. */
function expression(value) {
  if (Array.isArray(value)) return value.map(expression);
  if (typeof value === "object") return mapValues(value, expression);
  if (typeof value !== "string") return value;
  const parts = value.split(MARK);
  return parts.map((part, at) => (at % 2 ? `\${${part}}` : part.replace(/([$%])\{/g, "$1$1{"))).join("");
}

/** The bridge writes names in camel case, and the name of a repeated block in the plural. */
function toBlock(inputs, { attributes = {}, block_types: blocks = {} }) {
  const entries = Object.entries(inputs).map(([key, value]) => {
    const name = [snake(key), snake(key).replace(/s$/, "")].find((it) => it in attributes || it in blocks);
    assert.ok(name, `The provider has no argument for ${key}.`);
    const nested = blocks[name]?.block;
    if (nested) return [name, [value].flat().map((each) => toBlock(each, nested))];
    // The bridge takes the one item of a set that may have only one.
    return [name, expression(attributes[name].type[0] === "set" ? [value].flat() : value)];
  });
  return Object.fromEntries(entries);
}

/** The `resource` block of a Terraform JSON file. */
export async function translate(site, options, schemas) {
  const { resources } = await deploy(site, options, (declared) => referTo(schemas, declared));
  const addresses = new Map(resources.map(({ kind, name }) => [name, `${typeOf(kind)}.${labelOf(name)}`]));
  const translated = {};
  for (const { kind, name, inputs, after } of resources) {
    const type = typeOf(kind);
    // The archives are gone by now, so any other file stands for them.
    const args =
      kind === "storage.BucketObject" && inputs.source ? { ...inputs, source: import.meta.filename } : inputs;
    translated[type] ??= {};
    translated[type][labelOf(name)] = {
      ...(type in schemas && toBlock(args, schemas[type].block)),
      depends_on: after.map((each) => addresses.get(each)),
    };
  }
  return translated;
}
