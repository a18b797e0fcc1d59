export interface Cost {
  /** About how long a task takes alone. */
  seconds: number;
  /** About how much of a core it uses meanwhile. */
  cores: number;
}

/** A value for `cores`: nothing else runs meanwhile. */
export const ALONE = Infinity;

/** The cost of a static check, and of any test that is not listed below. */
export const SHORT_COST: Cost = { seconds: 10, cores: 1 };

/**
 * A file here gets a process of its own, and `--quick` leaves it out. A folder stands for its other files together,
 * but `test/hosts` for each of them.
 * The figures are rough, and only order and pack a run. `cores` is CPU time over wall time, but more than that for
 * `hook-process`, which must keep up with real deadlines.
 */
export const LONG_COSTS: Record<string, Cost> = {
  // Its preemption has 30 s of real time, under software emulation.
  "test/hosts/qemu-nodes.test.ts": { seconds: 300, cores: ALONE },
  // It must see states that real Slurm keeps for only a second or two.
  "test/contract/slurm.test.ts": { seconds: 70, cores: ALONE },
  "test/hosts/department.test.ts": { seconds: 240, cores: 0.6 },
  "test/hosts/container-nodes.test.ts": { seconds: 700, cores: 0.6 },
  "test/hosts/backup-controller.test.ts": { seconds: 240, cores: 0.8 },
  "test/hosts": { seconds: 300, cores: 1.5 },
  "test/e2e/staged-change.test.ts": { seconds: 280, cores: 0.4 },
  "test/e2e/faults.test.ts": { seconds: 300, cores: 0.4 },
  "test/e2e/capacity.test.ts": { seconds: 200, cores: 0.4 },
  "test/package/installed.test.ts": { seconds: 170, cores: 1 },
  "test/e2e/slurm-states.test.ts": { seconds: 300, cores: 0.4 },
  "test/contract/slurm-reasons.test.ts": { seconds: 60, cores: 0.3 },
  "test/e2e/rollout.test.ts": { seconds: 120, cores: 0.5 },
  "test/e2e/pilots.test.ts": { seconds: 160, cores: 0.4 },
  "test/e2e/jobs.test.ts": { seconds: 140, cores: 0.3 },
  "test/e2e/upgrade.test.ts": { seconds: 150, cores: 0.6 },
  "test/contract": { seconds: 130, cores: 0.5 },
  "test/simulation.test.ts": { seconds: 120, cores: 1.2 },
  "test/infra/engine.test.ts": { seconds: 200, cores: 1 },
  "test/infra/real-provider.test.ts": { seconds: 180, cores: 0.5 },
  "test/infra/old-stack.test.ts": { seconds: 40, cores: 1 },
  "test/contract/condor.test.ts": { seconds: 125, cores: 0.2 },
  "test/contract/refused-commands.test.ts": { seconds: 30, cores: 0.2 },
  "test/contract/slurm-outages.test.ts": { seconds: 25, cores: 0.4 },
  "test/e2e/reboot.test.ts": { seconds: 70, cores: 0.4 },
  "test/e2e/racks.test.ts": { seconds: 35, cores: 0.5 },
  "test/contract/slurm-blocks.test.ts": { seconds: 35, cores: 0.2 },
  "test/contract/why.test.ts": { seconds: 30, cores: 0.3 },
  "test/contract/slurm-rollback.test.ts": { seconds: 50, cores: 0.2 },
  "test/contract/fast-start.test.ts": { seconds: 85, cores: 0.1 },
  "test/e2e/life-cycle.test.ts": { seconds: 70, cores: 0.6 },
  "test/e2e/config-change.test.ts": { seconds: 55, cores: 0.4 },
  "test/e2e/demo.test.ts": { seconds: 75, cores: 0.5 },
  "test/e2e/operator.test.ts": { seconds: 55, cores: 0.8 },
  "test/e2e/bench.test.ts": { seconds: 50, cores: 0.7 },
  "test/workflows": { seconds: 45, cores: 1 },
  "test/e2e/budgets.test.ts": { seconds: 40, cores: 0.5 },
  "test/e2e/page.test.ts": { seconds: 30, cores: 0.8 },
  "test/e2e/spares.test.ts": { seconds: 60, cores: 0.4 },
  "test/e2e/repair.test.ts": { seconds: 70, cores: 0.6 },
  "test/e2e/controller-faults.test.ts": { seconds: 170, cores: 0.4 },
  "test/e2e/future-reservation.test.ts": { seconds: 100, cores: 0.3 },
  "test/e2e/lost-state.test.ts": { seconds: 50, cores: 0.4 },
  "test/e2e/tpu.test.ts": { seconds: 90, cores: 0.4 },
  "test/e2e/states.test.ts": { seconds: 90, cores: 0.5 },
  "test/e2e/workflow.test.ts": { seconds: 80, cores: 0.4 },
  "test/e2e/toolkit-site.test.ts": { seconds: 25, cores: 0.7 },
  "test/e2e/nodes.test.ts": { seconds: 30, cores: 0.4 },
  "test/e2e/health-check.test.ts": { seconds: 40, cores: 0.4 },
  "test/unit/node/health.test.ts": { seconds: 15, cores: 0.6 },
  "test/e2e/doctor.test.ts": { seconds: 30, cores: 0.7 },
  "test/contract/weights.test.ts": { seconds: 15, cores: 0.2 },
  "test/contract/login-node.test.ts": { seconds: 10, cores: 0.3 },
  "test/contract/step.test.ts": { seconds: 30, cores: 0.4 },
  "test/infra": { seconds: 30, cores: 1 },
  "test/unit/controller/hook-process.test.ts": { seconds: 25, cores: 1.5 },
  "test/e2e/monitoring.test.ts": { seconds: 20, cores: 0.8 },
  "test/e2e/google-emulators.test.ts": { seconds: 20, cores: 1 },
  "test/unit/controller/set-up.test.ts": { seconds: 15, cores: 1 },
  "test/unit/controller/agent-process.test.ts": { seconds: 15, cores: 1 },
  "test/unit/node/boot.test.ts": { seconds: 35, cores: 0.6 },
  "test/unit/config/commands.test.ts": { seconds: 15, cores: 1 },
  "test/unit/monitoring/prometheus.test.ts": { seconds: 15, cores: 0.6 },
  "test/unit/package/compiled-code.test.ts": { seconds: 10, cores: 1 },
};
