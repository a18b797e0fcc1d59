import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PrivateCluster } from "../../../emulator/slurm/private-cluster.ts";
import { writeSlurmFiles } from "../../../shared/adapters/slurm/conf-files.ts";
import { generateSlurmFiles } from "../../../shared/core/slurm-conf/generate.ts";
import { resolveShapes } from "../../../shared/workflows/state/shapes.ts";

/** Runs a slurmctld on the configuration's generated files for the suite's time. Its hooks do nothing, so no node comes up. */
export function poweredDownCluster(config): () => PrivateCluster {
  let cluster;
  before(async () => {
    cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "powered-down-")) });
    const hooks = { resumeProgram: "/bin/true", suspendProgram: "/bin/true" };
    const shapes = await resolveShapes(config);
    const slurmVersion = cluster.programs.version;
    await writeSlurmFiles(cluster.dir, generateSlurmFiles({ config, shapes, slurmVersion, hooks }));
    await cluster.configure("");
    appendFileSync(cluster.confPath, "include cloud.conf\n");
    writeFileSync(join(cluster.dir, "topology.conf"), "include cloud_topology.conf\n");
    await cluster.startController();
  });
  after(async () => {
    await cluster.stop();
    rmSync(cluster.dir, { recursive: true });
  });
  return () => cluster;
}
