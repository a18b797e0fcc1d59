// npm's `prepare` script, which builds the package for `npm pack` and for an install from a git URL.
import { requireNode } from "./require-node.js";

const { INIT_CWD, npm_command, npm_config_global } = process.env;
// npm also runs it after installing a checkout's own dependencies. A checkout runs its sources and needs no build.
const isOwnInstall = INIT_CWD === process.cwd() && ["ci", "install"].includes(npm_command) && !npm_config_global;

if (!isOwnInstall) {
  requireNode();
  const { buildCode, buildDeclarations } = await import("./build.ts");
  const { COMPILED_FOLDER } = await import("./manifest.ts");
  await buildCode(COMPILED_FOLDER);
  await buildDeclarations(COMPILED_FOLDER);
}
