/**
 * A hook, or a function's new instance, spends most of its time finding and loading modules, and V8 keeps the text of
 * each in memory. So in compiled code these and the agent each have one module that holds all that it imports, libraries
 * included.
 */
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Plugin } from "esbuild";
import { ownFile } from "../../shared/adapters/own-files.ts";

interface Bundling {
  /** What the module loads with `import()` goes into files beside it, and is not parsed until then. */
  isSplit: boolean;
  /** Modules that stay outside, since the code that loads the bundle must share them with it. */
  shared?: string[];
}

export const BUNDLED = new Map<string, Bundling>([
  // Not main.ts, which must read Slurm's resume file before anything large is loaded.
  [ownFile("scripts/hooks/run.ts"), { isSplit: false }],
  [ownFile("functions/handlers.ts"), { isSplit: true }],
  // The command line picks its exit code by the class of an error.
  [ownFile("scripts/agent/service.ts"), { isSplit: false, shared: [ownFile("shared/core/machines/failure.ts")] }],
]);

/** It finds the project's files from its own place, so it stays there. */
const OWN_FILES = ownFile("shared/adapters/own-files.ts");
/** Libraries in CommonJS load Node's own modules with it. */
const PREAMBLE = `const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);`;
/** Node prints the whole line in which an uncaught error was thrown. */
const LINE_CHARS = 200;
const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const LICENCE_FILE = /^(licen[sc]e|notice)/i;

/** The bundle's files by their path from the root of the code, with the licences of the libraries in them. */
export async function bundle(entry: string, { isSplit, shared = [] }: Bundling): Promise<[string, Buffer][]> {
  const { build } = await import("esbuild");
  const [root, folder] = [ownFile("."), dirname(entry)];
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: [entry],
    outdir: folder,
    chunkNames: "part-[hash]",
    bundle: true,
    splitting: isSplit,
    platform: "node",
    format: "esm",
    // The bytes must not depend on where a linked node_modules really lies.
    preserveSymlinks: true,
    banner: { js: PREAMBLE },
    define: { __dirname: "import.meta.dirname" },
    plugins: [OWN_FILES, ...shared].map((path) => leaveOutside(path, join(root, folder))),
    // Names stay, so that a stack can be read.
    minifyWhitespace: true,
    lineLimit: LINE_CHARS,
    legalComments: "none",
    logLevel: "silent",
    metafile: true,
    write: false,
  });
  return [
    ...outputFiles.map(({ path, contents }): [string, Buffer] => [relative(root, path), Buffer.from(contents)]),
    [join(folder, "LICENSES.txt"), Buffer.from(licencesOf(Object.keys(metafile.inputs)))],
  ];
}

/** Has a bundle in `folder` import this module's compiled file. */
function leaveOutside(module: string, folder: string): Plugin {
  const compiled = { path: relative(folder, module.replace(/\.ts$/, ".js")), external: true };
  return {
    name: module,
    setup: (builder) =>
      builder.onResolve({ filter: /\.ts$/ }, ({ path, resolveDir }) =>
        join(resolveDir, path) === module ? compiled : undefined,
      ),
  };
}

function licencesOf(inputs: string[]): string {
  const folders = new Set(inputs.flatMap((path) => PACKAGE_FOLDER.exec(path)?.[0] ?? []));
  const sections = [...folders].sort().map((folder) => {
    const read = (name: string): string => readFileSync(ownFile(join(folder, name)), "utf8");
    const { name, version, license } = JSON.parse(read("package.json")) as Record<string, string>;
    const files = readdirSync(ownFile(folder));
    const own = files.filter((file) => LICENCE_FILE.test(file));
    // A library without such a file states its licence, and who holds the copyright, in these.
    const texts = own.length > 0 ? own : files.filter((file) => /^(readme|package\.json$)/i.test(file));
    return [`=== ${name} ${version} (${license})`, ...texts.sort().map(read)].join("\n\n");
  });
  return `${sections.join("\n\n")}\n`;
}
