import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { MemorySpool } from "../../emulator/spool.ts";
import { fileSpool } from "../../shared/adapters/spool/file-spool.ts";

const APPENDER = join(import.meta.dirname, "../support/spool-appender.ts");
const NOBODY = 65534;
const run = promisify(execFile);
const itemsOf = async (spool) => (await spool.read()).items.map(({ counter, body }) => `${counter}=${body}`);
const appendAll = async (spool, bodies) => {
  for (const body of bodies) await spool.append(body);
};

describe("spool", function () {
  this.timeout(120_000);
  let root;
  let dir;
  beforeEach(async () => {
    root = await fs.mkdtemp(join(tmpdir(), "spool-"));
    dir = join(root, "spool");
  });
  afterEach(() => fs.rm(root, { recursive: true }));

  const kinds = {
    "in memory": () => {
      const spool = new MemorySpool();
      return { spool, lose: () => spool.lose() };
    },
    "in a folder": () => ({ spool: fileSpool(dir), lose: () => fs.rm(dir, { recursive: true }) }),
  };
  for (const [kind, make] of Object.entries(kinds)) {
    describe(kind, () => {
      let spool;
      let lose;
      beforeEach(() => ({ spool, lose } = make()));

      it("starts empty", async () => {
        assert.deepEqual(await spool.read(), { ledger: undefined, items: [] });
      });

      it("counts from 1 and keeps any text as it is", async () => {
        const bodies = ["", "two\nlines\n", "ünï 😀", "x".repeat(1_000_000)];
        for (const [index, body] of bodies.entries()) assert.equal(await spool.append(body), index + 1);
        const expected = bodies.map((body, index) => ({ counter: index + 1, body, isSent: false }));
        assert.deepEqual((await spool.read()).items, expected);
      });

      it("gives appends made at once a counter each", async () => {
        const counters = await Promise.all(Array.from({ length: 30 }, (_, index) => spool.append(`b${index}`)));
        const { items } = await spool.read();
        assert.equal(items.length, 30);
        for (const [index, counter] of counters.entries()) assert.equal(items[counter - 1].body, `b${index}`);
      });

      it("marks one item as sent, twice if asked, and none in advance", async () => {
        await appendAll(spool, ["a", "b"]);
        await spool.read();
        for (const counter of [2, 2, 3]) await spool.markSent(counter);
        await spool.append("c");
        assert.deepEqual(
          (await spool.read()).items.map((item) => item.isSent),
          [false, true, false],
        );
      });

      it("returns the newest ledger", async () => {
        for (const ledger of ["one", "two", ""]) {
          await spool.saveLedger(ledger);
          assert.equal((await spool.read()).ledger, ledger);
        }
      });

      it("prunes below a counter, but keeps the newest item and counts on from it", async () => {
        await appendAll(spool, ["a", "b", "c"]);
        await spool.prune(2);
        assert.deepEqual(await itemsOf(spool), ["2=b", "3=c"]);
        await spool.prune(99);
        await spool.append("d");
        assert.deepEqual(await itemsOf(spool), ["3=c", "4=d"]);
      });

      it("counts from 1 after a loss, and shows nothing from before it", async () => {
        await appendAll(spool, ["a", "b"]);
        await spool.saveLedger("old");
        await spool.read();
        await lose();
        await spool.prune(2);
        await appendAll(spool, ["x", "b", "z"]);
        assert.deepEqual(await itemsOf(spool), ["1=x", "2=b", "3=z"]);
        assert.equal((await spool.read()).ledger, undefined);
      });
    });
  }

  describe("in a folder that processes share", () => {
    it("loses, repeats and skips nothing while six processes append and one prunes", async () => {
      const spool = fileSpool(dir);
      const names = ["a", "b", "c", "d", "e", "f"];
      const progress = { isDone: false };
      const appenders = Promise.all(names.map((name) => run(process.execPath, [APPENDER, dir, name, "40"]))).finally(
        () => (progress.isDone = true),
      );
      const seen = [];
      const drain = async () => {
        for (const { counter, body } of (await spool.read()).items) {
          if (counter === seen.length + 1) seen.push(body);
          assert.equal(body, seen[counter - 1]);
        }
        await spool.prune(seen.length + 1);
      };
      while (!progress.isDone) await drain();
      await drain();

      assert.equal(seen.length, 240);
      for (const [index, { stdout }] of (await appenders).entries()) {
        const bodies = JSON.parse(stdout).map((counter) => seen[counter - 1]);
        assert.deepEqual(
          bodies,
          Array.from({ length: 40 }, (_, each) => `${names[index]}:${each}`),
        );
      }
      assert.deepEqual((await fs.readdir(dir)).sort(), ["0000000240.entry", "0000000240.sent"]);
    });

    it("gives a slow append a new counter when a prune frees the one it chose", async () => {
      const spool = fileSpool(dir);
      const { link } = fs;
      const setLink = (replacement) => {
        fs.link = replacement;
        syncBuiltinESMExports();
      };
      setLink(async (from, to) => {
        setLink(link);
        await appendAll(spool, ["a", "b"]);
        await spool.prune(2);
        return link(from, to);
      });
      assert.equal(await spool.append("slow"), 3);
      assert.deepEqual(await itemsOf(spool), ["2=b", "3=slow"]);
    });

    it("never reads what killed processes left, and clears it away", async () => {
      const spool = fileSpool(dir);
      await appendAll(spool, ["a", "b"]);
      for (const name of ["12ab.draft", "ledger.old.tmp", "ledger.new.tmp"]) await fs.writeFile(join(dir, name), "x");
      await fs.utimes(join(dir, "ledger.old.tmp"), 0, 0);
      assert.deepEqual(await itemsOf(spool), ["1=a", "2=b"]);
      await spool.prune(2);
      assert.deepEqual((await fs.readdir(dir)).sort(), ["0000000002.entry", "ledger.new.tmp"]);
    });

    it("takes no counter and leaves no file when an entry cannot be written whole", async () => {
      const spool = fileSpool(dir);
      await spool.append("a");
      // A limit on file size cuts a write short as a full disk does.
      const command = ["-c", 'ulimit -f 1; exec "$@"', "sh", process.execPath, APPENDER, dir, "x".repeat(5000), "1"];
      await assert.rejects(run("/bin/sh", command, { env: {} }), /Cannot use the spool .*EFBIG/);
      assert.deepEqual(await fs.readdir(dir), ["0000000001.entry"]);
      assert.equal(await spool.append("b"), 2);
    });

    it("lets the hooks' user append to a folder that root made", async function () {
      if (process.getuid() !== 0) this.skip();
      await fs.chmod(root, 0o755);
      const spool = fileSpool(dir, { uid: NOBODY, gid: NOBODY });
      await spool.append("root");
      await run(process.execPath, [APPENDER, dir, "hook", "1", String(NOBODY)]);
      assert.deepEqual(await itemsOf(spool), ["1=root", "2=hook:0"]);
    });
  });
});
