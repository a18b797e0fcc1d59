import assert from "node:assert/strict";
import sinon from "sinon";
import { isRefusal, sendOrHalve } from "../../../shared/adapters/slurm/refusals.ts";
import { SlurmCommandError } from "../../../shared/adapters/slurm/run.ts";
import { decideFailedCall, readableCommands } from "../../../shared/core/controller/refusal.ts";
import { errorFields } from "../../../shared/core/machines/failure.ts";

const failure = (stderr) => new SlurmCommandError("scontrol", "", stderr);

describe("a failed call to Slurm", () => {
  const CASES = [
    ["keeps its message while slurmctld is down", { isReachable: false, tries: 1 }, "keep"],
    ["keeps its message if slurmctld went down since", { isReachable: false, tries: 2 }, "keep"],
    ["is repeated once if slurmctld answers", { isReachable: true, tries: 1 }, "repeat"],
    ["is dropped if the repeat fails too", { isReachable: true, tries: 2 }, "drop"],
  ] as const;
  for (const [title, call, next] of CASES) it(title, () => assert.equal(decideFailedCall(call), next));

  const TEXTS = {
    "Unspecified error for job 7": true,
    "scontrol: error: Cannot connect: contact support\nAccess/permission denied for job 7": true,
    "slurm_update error: Invalid node name specified": true,
    "Error creating the reservation: Requested nodes are busy": true,
    "slurm_update error: Unable to contact slurm controller (connect failure)": false,
    "Socket timed out on send/recv operation for job 7": false,
    "slurm_update error: Zero Bytes were transmitted or received": false,
    "slurm_update error: Slurm backup controller in standby mode": false,
    "slurm_update error: Rate limit exceeded, please retry later": false,
  };
  for (const [text, expected] of Object.entries(TEXTS))
    it(`is ${expected ? "a" : "no"} refusal: ${text}`, () => assert.equal(isRefusal(failure(text)), expected));
  it("is logged with a stack only if slurmctld was reached", () => {
    for (const [text, isReached] of Object.entries(TEXTS))
      assert.equal("stack" in errorFields(failure(text)), isReached, text);
  });
  it("is no refusal if the command did not run", () => assert.equal(isRefusal(new Error("ENOMEM")), false));
});

describe("a batch that Slurm refuses", () => {
  const batch = Array.from({ length: 5000 }, (_, index) => index);
  async function send(isBad) {
    const sendPart = sinon.spy(async (part) => {
      if (part.some(isBad)) throw failure("Access/permission denied");
    });
    const refused = await sendOrHalve(batch, sendPart);
    return [refused.length > 10 ? refused.length : refused.toSorted((a, b) => a - b), sendPart.callCount <= 100];
  }
  it("loses only its refused members", async () =>
    assert.deepEqual(await send((each) => each === 7 || each === 4999), [[7, 4999], true]));
  it("costs a bounded number of calls if all are refused", async () =>
    assert.deepEqual(await send(() => true), [5000, true]));
  it("is not halved when slurmctld is down", () =>
    assert.rejects(sendOrHalve(batch, () => Promise.reject(failure("Unable to contact slurm controller")))));
});

describe("the commands of a message", () => {
  const [first, last] = ["a-1", "a-2"].map((nodes) => ({ kind: "report", nodes }));
  const message = (commands, format = 1) => JSON.stringify({ format, commands });
  const CASES = [
    ["are all kept", message([first, last]), [first, last], 0],
    ["lose only one of an unknown kind", message([first, { kind: "dance" }, last]), [first, last], 1],
    ["lose only the malformed ones", message([null, { ...first, nodes: "a-[" }, last]), [last], 2],
    ["are dropped in another format", message([first], 2), [], 1],
    ["are dropped if there is no list", message("first"), [], 1],
    ["are dropped if the text is no JSON", "{", [], 1],
  ] as const;
  for (const body of ["{", message([null])]) {
    it(`are dropped with an error that names the message, for ${body}`, () => {
      const onDrop = sinon.spy();
      readableCommands(body, onDrop);
      assert.match(onDrop.firstCall.firstArg.message, /^The command message is /);
    });
  }
  for (const [title, body, commands, dropped] of CASES) {
    it(title, () => {
      const onDrop = sinon.spy();
      assert.deepEqual([readableCommands(body, onDrop), onDrop.callCount], [commands, dropped]);
    });
  }
});
