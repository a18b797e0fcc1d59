import type { Owner } from "../../shared/adapters/spool/durable-files.ts";
import { FileWaitingRoom } from "../../shared/adapters/spool/waiting-room.ts";
import { PrologWatcher } from "../../shared/workflows/agent/fast-start.ts";
import type { AgentPorts, AppliedConfig } from "../../shared/workflows/agent/ports.ts";

/** Runs `agent` with the watcher of `fast_start` beside it, until the signal. */
export async function withPrologWatcher(
  ports: AgentPorts,
  { spoolDir, owner, applied }: { spoolDir: string; owner?: Owner; applied: AppliedConfig },
  signal: AbortSignal,
  agent: (ports: AgentPorts) => Promise<void>,
): Promise<void> {
  const room = new FileWaitingRoom(spoolDir, owner, () => watcher.wake());
  const watcher: PrologWatcher = new PrologWatcher({ ...ports, room }, applied);
  await Promise.all([watcher.run(signal), agent({ ...ports, slurm: watcher.overhear(ports.slurm) })]);
}
