import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { failsWith, script, submissionOf } from "../../support/schedd.ts";
import { adOf, captured, useStandInTools } from "./stand-in-tools.ts";

const REMOTE = { ce: "ce.test", use_local_schedd: false };

describe("the replies of HTCondor's tools", () => {
  const tools = useStandInTools();
  const submit = (schedd = tools.connect(), more = {}) => schedd.submit(submissionOf(script(tools.dir, "true"), more));
  const queueHolds = (...ads) => tools.answer("condor_q", { stdout: JSON.stringify(ads) });

  for (const [name, kind] of Object.entries({
    "auth-no-token-q": "transient",
    "auth-no-token-submit": "transient",
    "dead-schedd-history": "transient",
    "dead-schedd-q": "transient",
    "dead-schedd-rm": "transient",
    "dead-schedd-submit": "transient",
    "dead-schedd-transfer_data": "transient",
    "hung-schedd-q": "transient",
    "unknown-schedd-q": "transient",
    "unreachable-collector-history": "transient",
    "unreachable-collector-q": "transient",
    "unreachable-collector-rm": "transient",
    "unreachable-collector-submit": "transient",
    "unreachable-collector-transfer_data": "transient",
    "grid-submit-no-proxy": "invalid",
    "submit-as-root-no-condor-user": "invalid",
    "submit-bad-expression": "invalid",
    "submit-bad-expression.client-23": "invalid",
    "submit-no-executable": "invalid",
    "submit-no-executable.client-23": "invalid",
  })) {
    it(`${name} is ${kind}`, async () => {
      const schedd = tools.connect(REMOTE);
      const [reference] = await submit(schedd, { tag: "t" });
      queueHolds(adOf("2.0", "t", { SlurmburstCe: "ce.test" }));
      const reply = captured(name);
      tools.answer(reply.tool, reply);
      const call = {
        condor_submit: () => submit(schedd),
        condor_q: () => schedd.queue({ tag: "t" }),
        condor_history: () => schedd.history({ tag: "t" }),
        condor_rm: () => schedd.remove([reference]),
        condor_transfer_data: () => schedd.output(reference),
      }[reply.tool];
      await assert.rejects(call, failsWith(kind, new RegExp(`^[^\n]*${reply.tool} failed: \\S[^\n]*$`)));
    });
  }

  it("leave a submit in doubt unless they prove that it had no effect", async () => {
    const { stderr } = captured("dead-schedd-submit");
    for (const reply of [
      { exit: 1, stdout: "5.0 - 5.0\n", stderr },
      { exit: 1 },
      { exit: 0 },
      { stdout: "5.0 - 5.1\n" },
    ]) {
      tools.answer("condor_submit", reply);
      await assert.rejects(submit(), failsWith("unknown", /may have taken/));
    }
  });

  it("keep the executable of a submit in doubt, and not of one that failed for certain", async () => {
    const copies = () =>
      readdirSync(join(tools.dir, "work"), { recursive: true }).filter((name) => String(name).endsWith(".sh"));
    tools.answer("condor_submit", captured("dead-schedd-submit"));
    await assert.rejects(submit());
    assert.equal(copies().length, 0);
    tools.answer("condor_submit", { exit: 1 });
    await assert.rejects(submit());
    assert.equal(copies().length, 1);
  });

  it("are an empty list only if they are whole", async () => {
    for (const name of ["q-json-none", "history-json-none"]) {
      tools.answer("condor_q", captured(name));
      assert.deepEqual(await tools.connect().queue({ tag: "t" }), []);
    }
    for (const reply of [
      { stdout: '[\n{ "ClusterId": 2,' },
      { stdout: "[{}]" },
      { ...captured("hung-schedd-q"), exit: 0 },
    ]) {
      tools.answer("condor_q", reply);
      await assert.rejects(tools.connect().queue({ tag: "t" }), failsWith("transient", /cannot be asked/));
    }
  });

  it("show a spooling pilot as waiting, and a held one with its reason", async () => {
    const [spooling, held] = ["q-spooling", "q-held"].map((name) => JSON.parse(captured(name).stdout)[0]);
    queueHolds(adOf("0.0", "t", spooling), adOf("0.0", "t", held));
    const pilots = await tools.connect().queue({ tag: "t" });
    assert.deepEqual(
      pilots.map(({ status, holdReason }) => [status, holdReason]),
      [
        ["held", held.HoldReason],
        ["waiting", undefined],
      ],
    );
  });

  it("do not count a pilot as removed that is still in the queue", async () => {
    queueHolds(adOf("2.0", "t"));
    tools.answer("condor_rm", captured("rm-constraint-none"));
    await assert.rejects(tools.connect().remove(["htcondorce://local/2.0:::t"]), failsWith("transient", /condor_rm/));
  });

  it("are asked for 100 pilots at a time, and only for the user's own", async () => {
    await tools
      .connect()
      .queue({ references: Array.from({ length: 250 }, (_, at) => `htcondorce://local/1.${at}:::t`) });
    const calls = tools.calls("condor_q");
    assert.deepEqual(
      calls.map((call) => call.match(/ProcId ==/g)?.length),
      [100, 100, 50],
    );
    for (const call of calls) assert.match(call, /Owner =\?= "ada"/);
  });

  it("that never come end the tool", async () => {
    for (const tool of ["condor_submit", "condor_q"])
      script(tools.bin, `trap '' TERM; echo $$ > "$0.pid"; exec /bin/sleep 300`, tool);
    await assert.rejects(
      submit(tools.connect({}, { deadlines: { queryMs: 20_000, transferMs: 1000 } })),
      failsWith("unknown", /did not answer/),
    );
    const pid = Number(readFileSync(join(tools.bin, "condor_submit.pid"), "utf8"));
    assert.throws(() => process.kill(pid, 0), { code: "ESRCH" });
    const schedd = tools.connect({}, { deadlines: { queryMs: 500, transferMs: 500 } });
    await assert.rejects(schedd.queue({ tag: "t" }), failsWith("transient", /did not answer/));
  });

  it("are not awaited from a tool that is missing or broken", async () => {
    rmSync(join(tools.bin, "condor_submit"));
    await assert.rejects(submit(), failsWith("invalid", /condor_submit is not on PATH/));
    assert.deepEqual(tools.calls("condor_ping"), []);
    writeFileSync(join(tools.bin, "condor_q"), "#!/no/such/shell\n");
    await assert.rejects(tools.connect().queue({ tag: "t" }), failsWith("invalid", /cannot be run/));
  });
});
