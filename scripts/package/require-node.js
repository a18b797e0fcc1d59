// JavaScript that an old Node can parse, so that it gets as far as saying what is wrong.
const OLDEST_NODE = 24;

export function requireNode() {
  if (Number.parseInt(process.versions.node, 10) >= OLDEST_NODE) return;
  console.error(
    `slurmburst: needs Node ${OLDEST_NODE} or later, but ${process.execPath} is ${process.versions.node}. ` +
      "Install a newer Node and put it first on the PATH.",
  );
  process.exit(2);
}
