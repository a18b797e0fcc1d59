import { execFile } from "node:child_process";
import { cp, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { buildCode } from "./build.ts";
import { COMPILED_FOLDER, jsonFile, PACKAGE_ROOT, readManifest } from "./manifest.ts";

/**
 * Writes an npm tarball of this very slurmburst, for a controller to install, and returns its path. The same code gives
 * the same bytes. It is put together in a temporary folder, since an installed package may be read-only.
 */
export async function packTarball(outDir: string): Promise<string> {
  const stage = await mkdtemp(join(tmpdir(), "slurmburst-pack-"));
  try {
    const manifest = readManifest();
    await buildCode(join(stage, COMPILED_FOLDER));
    for (const path of ["README.md", ...manifest.files.filter((path) => path !== COMPILED_FOLDER)]) {
      await cp(join(PACKAGE_ROOT, path), join(stage, path), { recursive: true });
    }
    await writeFile(join(stage, "package.json"), jsonFile({ ...manifest, scripts: {}, devDependencies: {} }));
    await mkdir(outDir, { recursive: true });
    const env = { ...process.env, PATH: [dirname(process.execPath), process.env.PATH].join(delimiter) };
    const args = ["pack", "--loglevel=error", "--no-update-notifier", "--pack-destination", resolve(outDir)];
    await promisify(execFile)("npm", args, { cwd: stage, env });
    return resolve(outDir, `${manifest.name}-${manifest.version}.tgz`);
  } finally {
    await rm(stage, { recursive: true, force: true });
  }
}
