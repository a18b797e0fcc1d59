import { invalid } from "./errors.ts";
import { shown } from "./reference.ts";

const SETTING = /^(\+?[A-Za-z_][\w.]*)\s*=\s*(.*)$/;
/** Commands and attributes under each of their names, in the form of `plainKey`. */
const OURS =
  /^(slurmburst.*|queue|dollar|cluster(id)?|process|procid|owner|user|executable|cmd|arguments|args|output|stdout|out|error|stderr|err|log|userlog|initialdir|iwd|gridresource|maxmaterialize|maxidle|materializemaxidle)$/;
const JOINED = ["requirements", "periodichold", "periodicholdreason", "environment", "transferinputfiles"] as const;
const OTHER_NAMES = new Map([
  ["env", "environment"],
  ["transferinput", "transferinputfiles"],
]);

export interface ExtraSubmit {
  lines: string[];
  /** The values that are joined with ours, and so are not among the lines. */
  joined: Partial<Record<(typeof JOINED)[number], string>>;
}

export function readExtraSubmit(entries: string[], isGrid: boolean): ExtraSubmit {
  const extra: ExtraSubmit = { lines: [], joined: {} };
  for (const line of entries.flatMap((entry) => entry.split("\n")).map((each) => each.trim())) {
    if (line === "" || line.startsWith("#")) continue;
    const refuse = (problem: string): never => {
      throw invalid("BAD_EXTRA_SUBMIT", `The extra submit line ${shown(line)} ${problem}`);
    };
    if (/^queue\b/i.test(line)) refuse("is a queue statement. Leave it out: slurmburst writes its own.");
    const [, key = "", value = ""] = SETTING.exec(line) ?? [];
    if (key === "" || /\\$|\0/.test(line)) refuse("is not `name = value` on one line.");
    const name = plainKey(key);
    if (OURS.test(name) || (isGrid && /^(job)?universe$/i.test(key.replace(/^(\+|my\.)/i, "")))) {
      refuse(`sets ${key}, which slurmburst needs to find the pilot and its files. Leave it out.`);
    }
    const joined = JOINED.find((each) => each === name);
    if (joined === undefined) extra.lines.push(line);
    else if (value === "") delete extra.joined[joined];
    else if (joined === "environment") {
      extra.joined[joined] = /^"(.*)"$/.exec(value)?.[1] ?? refuse(`needs double quotes: environment = "A=1 B=2"`);
    } else if (joined === "transferinputfiles") extra.joined[joined] = value.replace(/^"(.*)"$/, "$1");
    else if (joined === "requirements") {
      extra.joined[joined] = value.replaceAll(/\$\(requirements\)/gi, () => `(${extra.joined[joined] ?? "true"})`);
    } else extra.joined[joined] = value;
  }
  return extra;
}

/** `periodic_hold`, `+PeriodicHold` and `My.remote_PeriodicHold` are one setting. */
function plainKey(key: string): string {
  const name = key
    .toLowerCase()
    .replace(/^(\+|my\.)?(remote_)*/, "")
    .replaceAll("_", "");
  return OTHER_NAMES.get(name) ?? name;
}
