import { mkdir, readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { zipSync } from "fflate";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { compiledFiles } from "./compile.ts";
import { type LockedPackages, lockedFor } from "./lockfile.ts";
import { jsonFile, readManifest } from "./manifest.ts";

const ARCHIVE_NAME = "slurmburst-functions.zip";
/** The rest of `shared` is in the functions' bundle. */
const CODE = ["functions", ownFile("shared/adapters/own-files.ts"), ownFile("shared/adapters/small-heap.ts")];
const IN_BUNDLE = ["functions/push.js", "functions/runtime.js"];
/**
 * The libraries that are not in the bundle: the framework, which loads the functions, and what a write to the TPU API
 * loads by a computed path.
 */
const INSTALLED = ["@google-cloud/functions-framework", "@google-cloud/tpu", "google-gax"];
/** It only passes on `ENTRY`. For a `.js` file, the framework would load more packages, to learn its module type. */
const MAIN = "index.mjs";
const ENTRY = "functions/index.js";
/** Zip files hold local time, so this is the same in every time zone. */
const FILE_TIME = new Date(2000, 0, 1, 12);
/** Made on Unix, a regular file with mode 644. */
const FILE_ATTRIBUTES = { os: 3, attrs: 0o100644 * 0x10000 };

/**
 * Writes the source archive of all the functions and returns its path. The same code gives the same bytes, so that a
 * deployment with no change uploads nothing. It has no build script: Cloud Build only runs `npm ci`.
 */
export async function buildFunctionArchive(outDir: string): Promise<string> {
  const files = await compiledFiles(CODE);
  for (const path of IN_BUNDLE) files.delete(path);
  const { version, type, engines, dependencies: all } = readManifest();
  const name = "slurmburst-functions";
  const dependencies = Object.fromEntries(Object.entries(all).filter(([each]) => INSTALLED.includes(each)));
  const project = { name, version, engines, dependencies };
  const lock = JSON.parse(await readFile(ownFile("package-lock.json"), "utf8")) as { packages: LockedPackages };
  const packages = lockedFor(project, lock.packages);
  files.set("package.json", jsonFile({ ...project, private: true, type, main: MAIN }));
  files.set(MAIN, Buffer.from(`export * from "./${ENTRY}";\n`));
  files.set("package-lock.json", jsonFile({ name, version, lockfileVersion: 3, requires: true, packages }));

  const path = resolve(outDir, ARCHIVE_NAME);
  await mkdir(outDir, { recursive: true });
  await writeFile(path, zipSync(Object.fromEntries(files), { mtime: FILE_TIME, ...FILE_ATTRIBUTES }));
  return path;
}
