/** A process that appends `NAME:0` to `NAME:COUNT-1` to the spool in DIR, and prints the counters it got. */
import { fileSpool } from "../../shared/adapters/spool/file-spool.ts";

const [dir, name, count, uid] = process.argv.slice(2);
if (uid) {
  process.setgid(Number(uid));
  process.setuid(Number(uid));
}
const spool = fileSpool(dir);
const counters = [];
for (let index = 0; index < Number(count); index++) {
  counters.push(await spool.append(`${name}:${index}`));
  await spool.markSent(counters.at(-1));
}
process.stdout.write(JSON.stringify(counters));
