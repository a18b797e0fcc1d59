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
  "keep the VMs of forgotten nodes": [
    { file: `${FLEET}/removal/removal-rules.ts`, from: 'if (facts.isForgotten) return "forgotten";', to: "" },
  ],
  stamps: [
    { file: `${FLEET}/intake/apply-wish.ts`, from: "reported ? newerWish(wish, reported) : wish", to: "wish" },
    {
      file: `${FLEET}/intake/apply-wish.ts`,
      from: "before ? newerWish(before.wish, incoming) : incoming",
      to: "incoming",
    },
    {
      file: `${FLEET}/records/vm-state.ts`,
      from: "!vm.isStray : vm.generation < wish.endedAt",
      to: "!vm.isStray : true",
    },
    { file: `${FLEET}/removal/deletes.ts`, from: "  applyReport(", to: "  Array.of(" },
  ],
  "command generations": [
    {
      file: "shared/core/controller/commands.ts",
      from: "if (!isPresentLife(command.life, node)) return false;",
      to: "",
    },
  ],
  max_unavailable: [
    {
      file: `${FLEET}/replace/rollout.ts`,
      from: "rollout.isProven ? (nodeset.rollout?.max_unavailable ?? 1) : 1",
      to: "10",
    },
  ],
  "confirming absence": [
    {
      file: `${FLEET}/intake/listing.ts`,
      from: "  const [only, other] = listed;",
      to: "  if (listed.length === 0) return { ...sighting, certainZones: vms.map(({ zone }) => zone), isWhole: true };\n  const [only, other] = listed;",
    },
  ],
  "report freshness": [
    {
      file: `${FLEET}/situation.ts`,
      from: "? situation.report : undefined",
      to: "? situation.report : situation.report",
    },
  ],
  "claim before call": [{ file: `${FLEET}/launch/batches.ts`, from: "...record, claim: id,", to: "...record," }],
  "a person's state": [
    {
      file: "shared/core/slurm/reasons.ts",
      from: "  if (!isOut(state) || state.reason === undefined) return false;",
      to: "  if (!isDown(state) || state.reason === undefined) return false;",
    },
  ],
  "the brake": [
    { file: `${FLEET}/removal/unwanted.ts`, from: "{ suspectedAt: report.stamp }", to: '{ doom: "unasked" }' },
  ],
  holds: [{ file: `${FLEET}/removal/removal-rules.ts`, from: 'if (facts.isHeld) return "held";', to: "" }],
  "sparing a drained node's job": [
    { file: `${FLEET}/failure/slurm-faults.ts`, from: "{ isFaulty: true,", to: '{ isFaulty: true, doom: "lost",' },
  ],
  "own names": [
    {
      file: "shared/core/slurm/names.ts",
      from: "return !Object.keys(config.nodeset_dyn)",
      to: "return true || !Object.keys(config.nodeset_dyn)",
    },
  ],
  "spending cap": [{ file: `${FLEET}/launch/spend.ts`, from: "launch.count, hourlyCost ??", to: "launch.count, 0 ??" }],
  "one zone for a job": [
    { file: `${FLEET}/launch/choose.ts`, from: "anchor ? allowed.filter(", to: "anchor && false ? allowed.filter(" },
  ],
  "looking before a submit": [
    { file: "shared/adapters/condor/launch.ts", from: "await schedd.queue({ cluster });", to: "[];" },
  ],
  "doubting a silent schedd": [
    { file: "shared/adapters/condor/inspect.ts", from: "[], failure: failureIn(error) }", to: "[] }" },
  ],
  "retrying a failed delete": [
    { file: `${FLEET}/removal/deletes.ts`, from: "nowMs + DELETE_PATIENCE_MS", to: "Number.MAX_SAFE_INTEGER" },
  ],
  "doubting an accepted delete": [
    {
      file: `${FLEET}/removal/deletes.ts`,
      from: "if (vm.isDeleting) fleet.updateVm(",
      to: "if (false) fleet.updateVm(",
    },
  ],
  "retrying a refused delete": [
    { file: `${FLEET}/removal/deletes.ts`, from: "(isForbidden ? FORBIDDEN_RETRY_MS : waitMs)", to: "1e12" },
  ],
  "dropping a stale sighting": [
    {
      file: `${FLEET}/intake/apply-sighting.ts`,
      from: "if (sighting.basis !== basisOf(fleet, name)) return false;",
      to: "",
    },
  ],
  "the VMs in a sighting's basis": [
    {
      file: `${FLEET}/intake/sighting.ts`,
      from: "record?.vms.map(({ id }) => id).join() ??",
      to: "undefined ??",
    },
  ],
  "the opt-in to deletes in silence": [
    {
      file: `${FLEET}/situation.ts`,
      from: "delete_when_silent_seconds ?? Infinity",
      to: "delete_when_silent_seconds ?? situation.config.tuning.silent_controller_seconds",
    },
  ],
  "waiting out the silence": [{ file: `${FLEET}/situation.ts`, from: "?? 0) / 1000 > (", to: "?? 0) / 500 > (" }],
  "deleting in silence": [
    { file: `${FLEET}/removal/removal-rules.ts`, from: '(isSilentTooLong ? "silent" : undefined)', to: "undefined" },
  ],
  "the brake's share": [
    { file: `${FLEET}/removal/brake.ts`, from: "MIN_DELETES_PER_PASS = 10;", to: "MIN_DELETES_PER_PASS = 1000;" },
  ],
  "rereading a reservation at its end": [
    { file: "shared/workflows/state/facts.ts", from: "readAtMs < window.endMs && nowMs >= window.endMs", to: "false" },
  ],
  "evicting only a reservation's own VMs": [
    {
      file: `${FLEET}/launch/future-reservation.ts`,
      from: "if (!window.ended.some(",
      to: "if (false && !window.ended.some(",
    },
  ],
  "reporting a host only without a job": [
    { file: `${FLEET}/health/host-reports.ts`, from: " || isAllocated(node.state) || report.jobs.has(name)", to: "" },
  ],
  "the opt-in to Toolkit's drain Reasons": [
    { file: `${FLEET}/health/hand-drains.ts`, from: "if (!config.repair_on_drain) return [];", to: "" },
  ],
  "counting a cool-down's nodes as failing": [
    {
      file: "shared/core/status/node-condition.ts",
      from: '["held", "replacing"]',
      to: '["held", "replacing", "no-capacity"]',
    },
  ],
  "waiting for a change's jobs": [{ file: "shared/core/change/plan.ts", from: "holders === 0 &&", to: "" }],
  "buying what Slurm has": [
    { file: "shared/core/change/in-force.ts", from: "if (!next || !isSameMachine(old, next))", to: "if (!next)" },
  ],
};
