import type { Command } from "commander";
import type { MigrateOptions } from "../migrate/migrate.ts";
import { formatJson, printable } from "../printable.ts";
import { withCode } from "../code-spans.ts";

export function register(program: Command): void {
  program
    .command("migrate")
    .description("write a configuration from slurm-gcp's, and compare the controller's cloud.conf with slurmburst's")
    .argument("<folder>", "a copy of slurm-gcp's bucket folder")
    .option("--out <file>", "the new file, which must not exist (default: FOLDER-slurmburst.yaml, here)")
    .option("--cloud-conf <file>", "the controller's present cloud.conf (default: the folder's, else this host's)")
    .option("--bucket-path <address>", "the new bucket_path (default: a bucket named after slurm-gcp's)")
    .option("--slurm-version <version>", "the controller's Slurm, such as 24.11")
    .option("--dry-run", "compare, and write nothing")
    .option("--json", "print the result as JSON")
    .action(async (folder: string, options: MigrateOptions & { json?: boolean }) => {
      const { migrate } = await import("../migrate/migrate.ts");
      const { reportLines } = await import("../migrate/report.ts");
      const migration = await migrate(folder, options, process.env);
      console.log(options.json ? formatJson(migration) : withCode(reportLines(migration).map(printable).join("\n")));
    });
}
