import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ownFile } from "../../shared/adapters/own-files.ts";

// It needs no host, but only the lab is sure to have e2fsprogs. A file stands for the disk.
describe("the controller's startup script formats", function () {
  this.timeout(120_000);
  let dir: string;
  const options = () => ({ cwd: dir, env: { PATH: "/usr/sbin:/usr/bin" }, encoding: "utf8" }) as const;
  const shell = (command: string) => execFileSync("bash", ["--norc", "-c", command], options());
  const steps = 'set -euo pipefail; source "$0"; say() { echo "$*" >&2; }; UNITS=. STATE_DEVICE=disk; format_if_blank';
  const format = () => spawnSync("bash", ["--norc", "-c", steps, ownFile("infra/controller/state-disk.sh")], options());
  beforeEach(() => {
    dir = mkdtempSync(join(tmpdir(), "state-disk-"));
    writeFileSync(join(dir, "disk"), "", { mode: 0o600 });
    truncateSync(join(dir, "disk"), 300 << 20);
  });
  afterEach(() => rmSync(dir, { recursive: true }));

  it("a blank disk, once", () => {
    assert.equal(format().status, 0);
    const made = shell("blkid --probe disk");
    assert.match(made, /TYPE="ext4"/);
    assert.deepEqual([format().status, shell("blkid --probe disk")], [0, made]);
  });

  for (const [what, make] of [
    ["another kind of file system", "mkswap -q disk"],
    [
      "a file system whose start was wiped",
      "mkfs.ext4 -q -b 4096 disk; dd if=/dev/zero of=disk bs=1M count=100 conv=notrunc status=none",
    ],
    ["raw data", "echo data | dd of=disk bs=1M seek=200 conv=notrunc status=none"],
  ] as const) {
    it(`no disk with ${what}`, () => {
      const before = shell(`${make}; cksum disk`);
      const { status, stderr } = format();
      assert.match(stderr, /holds data .*was left alone/);
      assert.deepEqual([status, shell("cksum disk")], [1, before]);
    });
  }

  it("no blank disk in place of the one that holds the state", () => {
    mkdirSync(join(dir, "slurmctld.service.d"));
    writeFileSync(join(dir, "slurmctld.service.d/state-disk.conf"), "");
    assert.match(format().stderr, /not the disk that holds this controller's state/);
    assert.equal(shell("wipefs --no-act disk"), "");
  });
});
