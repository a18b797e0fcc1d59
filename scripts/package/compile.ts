import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { ownVersion, VERSION_FILE } from "../../shared/adapters/own-version.ts";
import { BUNDLED, bundle } from "./bundle.ts";

/** Contents by path from the root of the code. */
export type Files = Map<string, Buffer>;

/** What a tool or an editor leaves among the sources. */
const LITTER = /(^|\/)(\.|node_modules\/)|~$|\.d\.ts$/;

/**
 * The files at or under these paths, sorted, with TypeScript compiled or bundled. An installed package has none left to
 * compile. A path under `shared` brings the file that holds the version.
 */
export async function compiledFiles(paths: string[]): Promise<Files> {
  const files: [string, Buffer][] = [];
  const found = [...new Set(paths.flatMap(filesUnder))];
  for (const path of found) {
    const [content, bundling] = [readFileSync(ownFile(path)), BUNDLED.get(ownFile(path))];
    if (!path.endsWith(".ts")) files.push([path, content]);
    else if (bundling) files.push(...(await bundle(path, bundling)));
    else files.push([path.replace(/\.ts$/, ".js"), await compile(path, content.toString())]);
  }
  if (found.some((path) => path.startsWith("shared/"))) files.push([VERSION_FILE, Buffer.from(`${ownVersion()}\n`)]);
  return new Map(files.sort(([a], [b]) => (a < b ? -1 : 1)));
}

function filesUnder(path: string): string[] {
  if (statSync(ownFile(path)).isFile()) return [relative(ownFile("."), ownFile(path))];
  return readdirSync(ownFile(path), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(ownFile("."), join(entry.parentPath, entry.name)))
    .filter((file) => !LITTER.test(file));
}

/** The sources use erasable syntax only, so each file compiles by itself, as it does when Node runs it. */
async function compile(fileName: string, source: string): Promise<Buffer> {
  const { default: ts } = await import("typescript");
  const { outputText, diagnostics = [] } = ts.transpileModule(source, {
    fileName,
    reportDiagnostics: true,
    compilerOptions: {
      target: ts.ScriptTarget.ESNext,
      module: ts.ModuleKind.ESNext,
      newLine: ts.NewLineKind.LineFeed,
      verbatimModuleSyntax: true,
      rewriteRelativeImportExtensions: true,
    },
  });
  const [fault] = diagnostics;
  if (fault) throw new Error(`Cannot compile ${fileName}: ${ts.flattenDiagnosticMessageText(fault.messageText, " ")}`);
  return Buffer.from(outputText);
}
