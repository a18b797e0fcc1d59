import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { readStatus } from "../../../shared/core/status/read.ts";
import { gpusIn, secondsIn, tresIn } from "../../../shared/core/status/values.ts";

const SEEDED = { seed: 7, numRuns: 200 };
const capture = (version, name) =>
  readFileSync(new URL(`../../captures/slurm-${version}/${name}.txt`, import.meta.url), "utf8");
const named = (rows, name) => rows.find((row) => row.name === name);
const textOf = (...pieces) =>
  fc
    .array(fc.oneof(fc.constantFrom(...pieces), fc.stringMatching(/^[a-z =[\]()]{1,6}$/)), { minLength: 1 })
    .map((words) => words.join(" "));

for (const version of ["22.05", "24.11"]) {
  describe(`the output of Slurm ${version}`, () => {
    const texts = Object.fromEntries(["node", "job", "partition"].map((part) => [part, capture(version, part)]));
    const status = readStatus(texts);
    const withJobs = (change) => readStatus({ ...texts, job: change(texts.job) });

    it("gives each node once, with its true state and Reason", () => {
      assert.deepEqual(status.problems, []);
      assert.equal(status.nodes.length, 21);
      assert.deepEqual(named(status.nodes, "demo-cpu-004"), {
        name: "demo-cpu-004",
        state: "MIXED",
        flags: ["CLOUD", "DRAIN"],
        reason: "maintenance window [ticket=42] State=IDLE",
        partitions: ["cpu", "excl"],
        cpus: 4,
        cpusAllocated: 1,
        memoryMb: 7000,
        memoryAllocatedMb: 100,
        gpus: 0,
        gpusAllocated: 0,
        gpusPreemptible: 0,
        isSchedulable: false,
      });
      assert.equal(named(status.nodes, "demo-cpu-009").reason, "idle drain");
      assert.equal(named(status.nodes, "demo-cpu-012").reason, "line one\nline two");
      assert.equal(named(status.nodes, "demo-cpu-008").isSchedulable, true);
    });

    it("sums GPUs over jobs, and resources over nodes", () => {
      assert.deepEqual(
        status.nodes.slice(16).map((node) => `${node.gpusAllocated}/${node.gpus}`),
        ["3/4", "2/4", "1/2", "2/3", "0/4"],
      );
      const { name, state, nodes, gpus } = status.jobs[5];
      assert.deepEqual([name, state, nodes, gpus], ["train x=y JobState=FAKE", "RUNNING", "demo-gpu-[21-22]", 4]);
      assert.deepEqual(named(status.partitions, "gpu").gpus, { total: 17, allocated: 8, free: 9, unavailable: 0 });
      assert.deepEqual(named(status.partitions, "cpu").cpus, { total: 60, allocated: 7, free: 23, unavailable: 30 });
      assert.equal(named(status.partitions, "cpu").settings.maxSeconds, 172_800);
    });

    it("counts no GPUs for a job that has ended", () => {
      const ended = withJobs((job) => job.replaceAll("JobState=RUNNING", "JobState=COMPLETED"));
      assert.equal(named(ended.partitions, "gpu").gpus.allocated, 0);
    });

    it("counts GPUs as preemptible by the job's partition or QoS", () => {
      const preemptible = (more) => named(readStatus({ ...texts, ...more }).nodes, "demo-gpu-21").gpusPreemptible;
      const inQos = (qos) => ({ qos: capture("22.05", "qos"), job: texts.job.replaceAll("QOS=(null)", `QOS=${qos}`) });
      assert.equal(preemptible({ partition: texts.partition.replaceAll("Mode=OFF", "Mode=REQUEUE") }), 3);
      assert.deepEqual([preemptible(inQos("long")), preemptible(inQos("normal"))], [3, 0]);
    });

    it("reads the same in the multi-line form", () => {
      const job = texts.job.replace(
        / (UserId|Priority|RunTime|Partition|NumNodes|MinCPUsNode|WorkDir|StdErr| {2}Nodes)=/g,
        "\n   $1=",
      );
      const partition = texts.partition.replace(/ (AllowGroups|Nodes|State)=/g, "\n   $1=");
      assert.deepEqual(readStatus({ node: capture(version, "node-multiline"), job, partition }), status);
    });

    it("reads the same with any mix of colour, no-break spaces, CRLF, a BOM, blank lines and a prompt", () => {
      const changes = [
        (text) => text.replace(/^.*/, (line) => `\u001b[32m${line}\u001b[0m`),
        (text) => text.replace(/^.*/, (line) => line.replaceAll(" ", "\u00a0")),
        (text) => text.replaceAll("\n", "\n\n"),
        (text) => `[root@ctl ~]# scontrol -o show it\n${text}[root@ctl ~]# \n`,
        (text) => text.replaceAll("\n", "\r\n"),
        (text) => `\uFEFF${text}`,
      ];
      const check = (chosen) => {
        const changed = Object.entries(texts).map(([part, text]) => [
          part,
          chosen.reduce((each, change) => change(each), text),
        ]);
        assert.deepEqual(readStatus(Object.fromEntries(changed)), status);
      };
      return fc.assert(fc.property(fc.subarray(changes), check), { ...SEEDED, numRuns: 50 });
    });

    it("takes no name or Comment of a job for a field", () => {
      const text = textOf(
        "JobState=FAILED",
        "UserId=eve(1)",
        "WorkDir=/",
        "Nodes=demo-gpu-25 CPU_IDs=0 Mem=1 GRES=gpu:4",
        "JobId=3",
        "x\ny",
      );
      const check = (name, comment) => {
        const read = withJobs((job) =>
          job.replace("train x=y JobState=FAKE", () => name).replace("note a=b", () => comment),
        );
        assert.deepEqual(read, { ...status, jobs: status.jobs.with(5, { ...status.jobs[5], name }) });
      };
      return fc.assert(fc.property(text, text, check), SEEDED);
    });

    it("takes no Reason of a node for a field", () => {
      const check = (reason) => {
        const { nodes } = readStatus({ ...texts, node: texts.node.replace("Reason=asap", () => `Reason=x${reason}x`) });
        assert.deepEqual(nodes, status.nodes.with(1, { ...status.nodes[1], reason: `x${reason}x` }));
      };
      return fc.assert(
        fc.property(textOf("State=DOWN", "GresUsed=gpu:8", "Comment=no", "NodeName=n", "[a@b]"), check),
        SEEDED,
      );
    });

    it("loses only the record that is cut short, and names its line", () => {
      const lines = texts.node.split("\n");
      const check = (index, length) => {
        const { nodes, problems } = readStatus({
          ...texts,
          node: lines.with(index, lines[index].slice(0, length)).join("\n"),
        });
        assert.deepEqual(nodes, status.nodes.toSpliced(index, 1));
        assert.deepEqual(
          problems.map(({ file, line }) => [file, line]),
          [["node.txt", index + 1]],
        );
      };
      return fc.assert(fc.property(fc.nat(8), fc.integer({ min: 1, max: 270 }), check), SEEDED);
    });

    it("reads the same however far any record but the first is indented", () => {
      const sources = { ...texts, node: capture(version, "node-multiline") };
      const check = (part: string, at: number, indent: string) => {
        const records = sources[part].split(/^(?=NodeName=demo|JobId=\d|PartitionName=)/m);
        const index = 1 + (at % (records.length - 1));
        const changed = records.with(index, indent + records[index]).join("");
        assert.deepEqual(readStatus({ ...sources, [part]: changed }), status);
      };
      const parts = fc.constantFrom("node", "job", "partition");
      return fc.assert(fc.property(parts, fc.nat(), fc.constantFrom(" ", "   ", "    ", "\t", "\t\t"), check), SEEDED);
    });

    it("reports an empty file, and nodes that only the partitions have", () => {
      for (const part of ["node", "job", "partition"]) {
        for (const text of ["", "\uFEFF\r\n", "$ scontrol show it\n"]) {
          const { problems } = readStatus({ ...texts, [part]: text });
          assert.match(
            problems.map((it) => `${it.file} ${it.text}`).join(),
            new RegExp(`^${part}.txt The file is empty`),
          );
        }
      }
      assert.deepEqual(readStatus({ job: "No jobs in the system\n" }).problems, []);
      const { problems } = readStatus({
        ...texts,
        node: texts.node.slice(0, texts.node.indexOf("NodeName=demo-gpu-24")),
      });
      assert.match(problems[0].text, /^It lacks demo-gpu-\[24-25\]/);
    });

    it("says so when a whole record may be forged", () => {
      const [first] = texts.node.split("\n");
      for (const forged of [first.replace("IDLE", "DOWN"), first.replace("demo-cpu-001", "ghost")]) {
        const { nodes, problems } = readStatus({ ...texts, node: texts.node.replace("NodeName=second line", forged) });
        assert.deepEqual([nodes, problems.map(({ line }) => line)], [status.nodes, [13]]);
      }
      const fields = /UserId=.* WorkDir=/.exec(texts.job)[0];
      const { problems } = withJobs((job) => job.replace("waiting job", `x ${fields}`));
      assert.match(problems[0].text, /Job 4 .* cannot be told/);
    });
  });
}

describe("a node after a Comment", () => {
  const node = (name) =>
    `NodeName=${name} CoresPerSocket=2\n   CPUTot=4\n   RealMemory=8\n   State=IDLE\n   Comment=(null)\n`;
  const read = (second) => {
    const { nodes, problems } = readStatus({ node: `${node("n1")}\n${second}` });
    return [nodes.map(({ name }) => name).join(), problems.length];
  };

  it("is read although it is indented", () => {
    for (const indent of [" ", "    "]) assert.deepEqual(read(node("n2").replace(/^/gm, indent)), ["n1,n2", 0]);
  });

  it("is reported if its first line is damaged or missing", () => {
    for (const cut of [1, node("n2").indexOf("\n")]) assert.deepEqual(read(node("n2").slice(cut)), ["n1", 1]);
  });
});

describe("Slurm's values", () => {
  it("reads the states and GRES_IDX of Slurm 17", () => {
    const node = (name, state) =>
      `NodeName=${name} CPUAlloc=0 CPUErr=0 CPUTot=8 Gres=gpu:8 RealMemory=9 State=${state} ThreadsPerCore=1\n`;
    const { nodes } = readStatus({
      node: node("n1", "DOWN*+DRAIN") + node("n2", "IDLE+POWER") + node("n3", "MAINT"),
      job: "JobId=1 JobName=a UserId=u(1) JobState=RUNNING NodeList=n[1-2]   Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES_IDX=gpu(IDX:0,2-5)",
      partition: "PartitionName=p Nodes=n[1-2] State=UP",
    });
    assert.deepEqual(
      nodes.map((row) => [row.state, row.flags, row.isSchedulable, row.gpusAllocated, row.partitions]),
      [
        ["DOWN", ["NOT_RESPONDING", "DRAIN"], false, 5, ["p"]],
        ["IDLE", ["POWERED_DOWN"], true, 5, ["p"]],
        ["IDLE", ["MAINTENANCE"], false, 0, []],
      ],
    );
  });

  it("reads a Reason of several lines the same with spaces at their ends", () => {
    const lines = ["NodeName=n1 CPUTot=8 RealMemory=9", "   State=DOWN ThreadsPerCore=1"];
    lines.push("   Reason=one [root@2026-01-01T00:00:00]", "          two", "            three");
    for (const end of ["\n", "  \n"])
      assert.equal(readStatus({ node: lines.join(end) + end }).nodes[0].reason, "one\ntwo\n  three");
  });

  it("counts GPUs in every spelling, and nothing else", () => {
    const counts = {
      "gpu:8": 8,
      "gpu:a100:4(S:0-1)": 4,
      "gpu:l4:2(IDX:0,3),gpu:t4:1": 3,
      "(null)": 0,
      "gpu:(null):2(IDX:0-1)": 2,
      "gpu(IDX:N/A)": 0,
      "gpumem:9,mps:100": 0,
    };
    for (const [text, count] of Object.entries(counts)) assert.equal(gpusIn(text), count, text);
  });

  it("reads times, and memory in powers of 1024", () => {
    assert.deepEqual(["1-02:03:04", "5:06", "UNLIMITED"].map(secondsIn), [93_784, 306, null]);
    assert.deepEqual(tresIn("cpu=2K,mem=1.50G,gres/gpu=4"), { cpu: 2048, mem: 1536, "gres/gpu": 4 });
  });

  it("reads QoS by its headings, and tells zero from no limit", () => {
    const { qos, problems } = readStatus({ qos: `$ sacctmgr show qos -P\n${capture("22.05", "qos")}cut|0\n` });
    assert.deepEqual(named(qos, "big").limits.GrpTRES, { cpu: 10, "gres/gpu": 4, mem: 20 * 1024 ** 2 });
    assert.deepEqual(
      qos.map((row) => row.maxWallSeconds),
      [null, 604_800, 1800, 34_605_000, 0, 5400],
    );
    assert.deepEqual(
      problems.map(({ line }) => line),
      [9],
    );
    assert.equal(readStatus({ qos: "Name|Descr|MaxWall\nq|a|b|1:00\n" }).qos[0].maxWallSeconds, 60);
  });
});
