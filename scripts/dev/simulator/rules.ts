import type { LogLine } from "./virtual/process.ts";

const bySync =
  (pattern: RegExp) =>
  ({ source, message }: LogLine): boolean =>
    source === "slurmsync" && pattern.test(message);
const withCode =
  (source: string, code: string) =>
  (line: LogLine): boolean =>
    line.source === source && line.fields.event === "failed" && line.fields.code === code;
const alert =
  (name: string) =>
  ({ fields }: LogLine): boolean =>
    fields.alert === name;

/** How to tell from the product's log that a rule has acted. */
export const RULES: Record<string, (line: LogLine) => boolean> = {
  "sync: create what no message brought": bySync(/^Slurm wants the node/),
  "sync: send an address again": bySync(/^The node is still powering up/),
  "sync: fail a node whose VM stopped": withCode("slurmsync", "vm-stopped"),
  "sync: fail a node whose VM vanished": withCode("slurmsync", "vm-vanished"),
  "sync: wait for a VM in repair": bySync(/^The VM is being repaired/),
  "sync: suspect a VM behind a powered-down node": bySync(/finds that the node is powered down/),
  "sync: suspect a VM of no configured node": bySync(/finds that no such node is configured/),
  "sync: delete after two passes": alert("orphans"),
  "sync: keep VMs after Slurm has lost its state": alert("lost-state"),
  "sync: return a node to service": bySync(/^Returning the node/),
  "sync: power down a node that is DOWN": bySync(/^Powering the node down/),
  "sync: power up a static node": bySync(/^Powering the node up/),
  "sync: adopt a VM": bySync(/^Found /),
  "sync: find a stale VM": bySync(/^A VM made now would have/),
  "sync: remove a double": alert("double"),
  "sync: leave a person's DOWN or DRAIN": ({ source, message }) =>
    source === "harness" && message.startsWith("Left to a person"),
  "interrupt: preemption": withCode("interrupt", "preempted"),
  "interrupt: host error": withCode("interrupt", "host-error"),
  "interrupt: correct a guessed cause": ({ fields }) => fields.event === "corrected",
  "interrupt: outside delete": withCode("interrupt", "vm-deleted"),
  "delete: replace an earlier generation": ({ message }) =>
    message.startsWith("Deleting the VM: it was made before the node last powered down"),
  "agent: drop a command that no longer fits": ({ message, fields }) =>
    message.startsWith("Dropped a command") && fields.command !== "rest",
  "create: repeat a call of unknown outcome": ({ message }) => message.startsWith("A create call has no known outcome"),
  "create: roll a job back": ({ fields }) => fields.event === "rolledBack",
  "create: wait for quota": ({ message }) => message.startsWith("Waiting for quota"),
  "create: every option is spent": withCode("create", "no-capacity"),
  "create: refuse at the spending cap": withCode("create", "cost-cap"),
  "create: give up a warm spare": ({ message }) => message.startsWith("Giving up the warm spare"),
  "pilots: fail a node whose pilot was held": withCode("agent", "pilot-held"),
  "pilots: fail a node whose pilot was evicted": withCode("agent", "pilot-evicted"),
  "pilots: fail a node whose pilot ended": withCode("agent", "pilot-ended"),
  "pilots: give up a schedd that takes no submit": withCode("agent", "no-capacity"),
  "pilots: look for a submit of unknown outcome": ({ source, message }) =>
    source === "agent" && message.startsWith("A create call has no known outcome"),
  "pilots: remove after two passes": ({ source, fields }) => source === "agent" && fields.alert === "orphans",
  "health: report a host": bySync(/^Reported the host as faulty/),
  "health: take over a drain": bySync(/^Taking the drain/),
  "health: stop repairs": alert("repairs-stopped"),
  "rollout: drain a node": bySync(/^Draining the node, to replace/),
  "rollout: stop at the canary": alert("rollout-stopped"),
  "breaker opens": alert("breaker-open"),
};
