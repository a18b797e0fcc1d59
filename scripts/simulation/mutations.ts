export interface Edit {
  file: string;
  /** Must occur exactly once. */
  from: string;
  to: string;
}

const FLEET = "shared/core/fleet";

/** For each guard, the edits that take it out. */
export const MUTATIONS: Record<string, Edit[]> = {
  "delete by id": [
    {
      file: "shared/adapters/compute/instances.ts",
      from: '({ id, zone }): ComputeCall => ({ method: "instances.delete"',
      to: '({ name: id, zone }): ComputeCall => ({ method: "instances.delete"',
    },
  ],
  stamps: [
    { file: `${FLEET}/hear.ts`, from: "reported ? newerWish(wish, reported) : wish", to: "wish" },
    { file: `${FLEET}/hear.ts`, from: "before ? newerWish(before.wish, heard) : heard", to: "heard" },
    { file: `${FLEET}/vms.ts`, from: "!vm.isStray : vm.generation < wish.endedAt", to: "!vm.isStray : true" },
    { file: `${FLEET}/removal.ts`, from: "  hearReport(", to: "  Array.of(" },
  ],
  "command generations": [
    {
      file: "shared/core/controller/commands.ts",
      from: "if (!isPresentLife(command.life, node)) return false;",
      to: "",
    },
  ],
  "confirming absence": [
    {
      file: `${FLEET}/listing.ts`,
      from: "  const [only, other] = listed;",
      to: "  if (listed.length === 0) return { ...sighting, certainZones: vms.map(({ zone }) => zone), isWhole: true };\n  const [only, other] = listed;",
    },
  ],
  "report freshness": [{ file: `${FLEET}/situation.ts`, from: "<= limitSeconds * 1000 ?", to: "<= Infinity ?" }],
  "claim before call": [{ file: `${FLEET}/batches.ts`, from: "{ ...record, claim: id }", to: "record" }],
  "a person's state": [
    {
      file: "shared/core/reasons.ts",
      from: "  if (isDrained(state)) return true;",
      to: "  if (isDrained(state)) return false;",
    },
  ],
  "the brake": [{ file: `${FLEET}/brake.ts`, from: "{ suspectedAt: report.stamp }", to: '{ doom: "unasked" }' }],
  holds: [{ file: `${FLEET}/removal.ts`, from: "|| situation.held.has(name)", to: "" }],
  "own names": [
    {
      file: "shared/core/names.ts",
      from: "return !Object.keys(config.nodeset_dyn)",
      to: "return true || !Object.keys(config.nodeset_dyn)",
    },
  ],
  "spending cap": [{ file: `${FLEET}/spend.ts`, from: "launch.count, hourlyCost ??", to: "launch.count, 0 ??" }],
  "one zone for a job": [
    { file: `${FLEET}/choose.ts`, from: "anchor ? allowed.filter(", to: "anchor && false ? allowed.filter(" },
  ],
  "looking before a submit": [
    { file: "shared/adapters/condor/capacity-launch.ts", from: "await schedd.queue({ cluster });", to: "[];" },
  ],
  "doubting a silent schedd": [
    { file: "shared/adapters/condor/capacity-sight.ts", from: "[], failure: failureIn(error) }", to: "[] }" },
  ],
};
