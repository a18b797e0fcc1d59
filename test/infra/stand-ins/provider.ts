/** Takes the place of Pulumi's Google provider. It accepts everything, and notes each change in a journal. */
import { appendFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { main } from "@pulumi/pulumi/provider/index.js";
import { outputsOf } from "./outputs.ts";

/** A change of one of these makes Google's provider replace the resource. */
const IMMUTABLE = ["name", "source", "condition", "member", "role", "secretData"];

function note(verb: string, urn: string, inputs) {
  const [, , types, name] = urn.split("::");
  const type = types?.split("$").at(-1);
  appendFileSync(`${process.env.STAND_IN_JOURNAL}`, `${JSON.stringify({ verb, type, name, inputs })}\n`);
  return { ...outputsOf(type, inputs), given: inputs };
}

await main(
  {
    version: "10.1.0",
    diff: async (_id, _urn, { given }, news) => ({
      changes: !isDeepStrictEqual(given, news),
      replaces: IMMUTABLE.filter((key) => !isDeepStrictEqual(given[key], news[key])),
    }),
    create: async (urn, inputs) => ({ id: urn.split("::").at(-1) ?? "", outs: note("create", urn, inputs) }),
    update: async (_id, urn, _olds, news) => ({ outs: note("update", urn, news) }),
    delete: async (_id, urn, { given }) => void note("delete", urn, given),
  },
  process.argv.slice(2),
);
