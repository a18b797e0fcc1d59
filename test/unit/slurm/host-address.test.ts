import assert from "node:assert/strict";
import { hostAddress } from "../../../emulator/slurm/host-address.ts";

describe("the host's address", () => {
  const hosts = "# 127.0.0.7 box\n::1 box\n127.0.0.1 localhost # box\n127.0.1.1\tbox.example Box\n";

  it("is the first IPv4 entry that names the host", () => assert.equal(hostAddress("box", hosts), "127.0.1.1"));

  it("is asked for when the file lacks it", () => {
    assert.throws(() => hostAddress("other", hosts), /Add "127.0.0.1 other" to \/etc\/hosts/);
  });
});
