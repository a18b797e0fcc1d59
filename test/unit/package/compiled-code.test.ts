import assert from "node:assert/strict";
import { isAscii } from "node:buffer";
import { spawnSync } from "node:child_process";
import { globSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { isBuiltin } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { strFromU8, unzipSync } from "fflate";
import { ownFile } from "../../../shared/adapters/own-files.ts";
import { buildCode } from "../../../scripts/package/build.ts";
import { buildFunctionArchive } from "../../../scripts/package/function-archive.ts";
import { lockedFor } from "../../../scripts/package/lockfile.ts";

/** A bundle has no spaces, and breaks its lines even inside strings. This lays any module out in the usual way. */
const laidOut = (code) => transformSync(code).code;

describe("the compiled code", () => {
  let root;
  let dir;
  let modules;
  before(async function () {
    this.timeout(120_000);
    root = mkdtempSync(join(tmpdir(), "compiled-"));
    dir = join(root, "dist");
    for (const name of ["node_modules", "package.json"]) symlinkSync(ownFile(name), join(root, name));
    await buildCode(dir);
    modules = globSync("**/*.js", { cwd: dir }).map((path) => [path, laidOut(readFileSync(join(dir, path), "utf8"))]);
  });
  after(() => rmSync(root, { recursive: true }));

  const matches = (pattern) =>
    modules.flatMap(([path, code]) => [...code.matchAll(pattern)].map(([, it]) => [path, it]));

  it("names a .ts file only through ownFile", () => {
    // A bundle names the method that starts a module after its source.
    const named = matches(/(?<!ownFile\d*\()(?:"|import\(`)([\w./-]+(?<!\.d)\.ts)["?`](?!\()/g);
    // npm runs the prepare script in a checkout only.
    assert.deepEqual(
      named.filter(([path]) => path !== "scripts/package/prepare.js"),
      [],
    );
  });

  it("holds every module that it imports, and every script and module that it names", () => {
    const shipped = new Set(globSync("**", { cwd: dir }));
    const imported = matches(/(?:from |import\()"(\.[^"]+\.js)"/g).map(([path, it]) => join(path, "..", it));
    const named = matches(/ownFile\d*\("((?:shared|functions|scripts|emulator|infra)\/[^"]+)"/g).map(([, it]) =>
      it.replace(/\.ts$/, ".js"),
    );
    for (const path of ["scripts/hooks/main.js", "scripts/node/pilot.sh"]) assert.ok(named.includes(path), path);
    assert.deepEqual(
      [...imported, ...named].filter((path) => !shipped.has(path)),
      [],
    );
  });

  it("holds nothing of scripts/dev, and none of the launchers that need a checkout", () => {
    assert.deepEqual(readdirSync(join(dir, "scripts")).sort(), [
      "agent",
      "cli",
      "controller",
      "hooks",
      "node",
      "package",
      "setup",
      "setup.d",
      "step",
    ]);
  });

  it("has a hook that reads Slurm's resume file before it loads its bundle, which needs no library", () => {
    const imports = matches(/^import .*from "(?!node:)([^"]+)"/gm);
    const importsOf = (name) => [...new Set(imports.flatMap(([path, it]) => (path === name ? it : [])))];
    assert.deepEqual(importsOf("scripts/hooks/main.js"), ["./capture.js"]);
    assert.deepEqual(importsOf("scripts/hooks/run.js"), ["../../shared/adapters/own-files.js"]);
  });

  it("has bundles in ASCII, since one other character can double the memory that V8 needs for a module's text", () => {
    const bundles = globSync(["functions/{handlers,part-*}.js", "scripts/agent/service.js"], { cwd: dir });
    assert.ok(bundles.length > 2);
    assert.deepEqual(
      bundles.filter((path) => !isAscii(readFileSync(join(dir, path)))),
      [],
    );
  });

  it("has an agent whose bundle refuses bad input with the command line's exit code for that", () => {
    const args = ["agent", "--config", join(root, "none.yaml"), "--restart-command", "[1]"];
    const options = { env: {}, encoding: "utf8" };
    const { status, stderr } = spawnSync(process.execPath, [join(dir, "scripts/cli/main.js"), ...args], options);
    assert.match(stderr, /--restart-command/);
    assert.equal(status, 2);
  }).timeout(30_000);

  it("has the licence of each library in a bundle", () => {
    const licences = (folder) => readFileSync(join(dir, folder, "LICENSES.txt"), "utf8");
    assert.match(licences("scripts/hooks"), /^=== zod .*\n+MIT License/m);
    assert.match(licences("functions"), /^=== @google-cloud\/storage .*\s+Apache License/m);
    assert.match(licences("scripts/agent"), /^=== @google-cloud\/pubsub-api /m);
    for (const folder of ["scripts/hooks", "functions", "scripts/agent"]) {
      const sections = licences(folder).split(/^=== /m).slice(1);
      assert.deepEqual(
        sections.filter((text) => !text.trim().includes("\n")),
        [],
      );
    }
  });

  it("has a Pulumi project that starts at its compiled program", () => {
    assert.match(readFileSync(join(dir, "infra/Pulumi.yaml"), "utf8"), /^main: index\.js$/m);
  });
});

describe("the functions' archive", () => {
  it("holds each module that it imports, and leaves only the framework and the TPU client to be found", async function () {
    this.timeout(60_000);
    const dir = mkdtempSync(join(tmpdir(), "archive-"));
    const files = unzipSync(readFileSync(await buildFunctionArchive(dir)));
    rmSync(dir, { recursive: true });
    const imports = Object.keys(files)
      .filter((path) => /\.m?js$/.test(path))
      .flatMap((path) =>
        [
          ...laidOut(strFromU8(files[path])).matchAll(/(?:^(?:import|export|\}) (?:.*from )?|\bimport\()"([^"]+)"/gm),
        ].map(([, it]) => (it.startsWith(".") ? join(path, "..", it) : it)),
      );
    const { main, dependencies } = JSON.parse(strFromU8(files["package.json"]));
    assert.ok(imports.includes("functions/index.js") && imports.includes("functions/handlers.js"));
    assert.deepEqual(
      [...new Set([main, "shared/version.txt", ...imports])].filter((it) => !(it in files) && !isBuiltin(it)),
      ["@google-cloud/functions-framework"],
    );
    assert.deepEqual(Object.keys(dependencies), [
      "@google-cloud/functions-framework",
      "@google-cloud/tpu",
      "google-gax",
    ]);
  });
});

describe("cutting a lockfile down", () => {
  const all = {
    "node_modules/a": { dependencies: { b: "2" }, optionalDependencies: { absent: "1" } },
    "node_modules/a/node_modules/b": {
      peerDependencies: { "@s/c": "1", d: "1" },
      peerDependenciesMeta: { d: { optional: true } },
    },
    "node_modules/b": {},
    "node_modules/@s/c": { dependencies: { a: "1" } },
    "node_modules/d": {},
  };

  it("keeps the nearest copy of each dependency, and the peers that are required", () => {
    assert.deepEqual(Object.keys(lockedFor({ dependencies: { a: "1" } }, all)), [
      "",
      "node_modules/@s/c",
      "node_modules/a",
      "node_modules/a/node_modules/b",
    ]);
  });

  it("names a dependency that is not locked", () => {
    assert.throws(() => lockedFor({ dependencies: { e: "1" } }, all), /lacks e\. Run npm install/);
  });
});
