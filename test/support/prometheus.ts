import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { PortClaims } from "../../emulator/slurm/ports.ts";

const BIN = resolve(import.meta.dirname, "../../.tools/prometheus/usr/bin");
export const PROMTOOL = join(BIN, "promtool");
export const HAS_PROMETHEUS = existsSync(PROMTOOL);
export const ALERT_RULES = resolve(import.meta.dirname, "../../examples/prometheus/alerts.yml");

/** A real Prometheus that scrapes one target. Its data stays in the folder, so it can be started again. */
export async function startPrometheus(dir: string, target: string, interval: string) {
  // The claim lasts until this process ends, so that nobody else answers at the address of a stopped Prometheus.
  const address = `127.0.0.1:${await new PortClaims("127.0.0.1").take()}`;
  const job = { job_name: "slurmburst", scrape_interval: interval, static_configs: [{ targets: [target] }] };
  const config = { global: { evaluation_interval: interval }, rule_files: [ALERT_RULES], scrape_configs: [job] };
  writeFileSync(join(dir, "prometheus.yml"), JSON.stringify(config));
  const args = ["--config.file=prometheus.yml", "--storage.tsdb.path=prometheus", `--web.listen-address=${address}`];
  const child = spawn(join(BIN, "prometheus"), args, { cwd: dir, stdio: "ignore" });
  const ended = once(child, "exit");
  return {
    url: `http://${address}`,
    async stop() {
      child.kill("SIGTERM");
      await ended;
    },
  };
}
