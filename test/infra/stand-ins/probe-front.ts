/**
 * `probe-front.ts PLUGIN ARGS…` runs a plugin behind a port of its own. The engine tests a plugin with a call that has
 * an empty path. Node's HTTP/2 never answers that, and the engine then waits 10 s for each plugin of each run. So this
 * answers the first connection itself, and passes on all later ones.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

const FRAME = { headers: 1, settings: 4, goAway: 7 };
const FRAME_HEAD_BYTES = 9;
const PREFACE_BYTES = 24;
const END_OF_HEADERS_AND_STREAM = 5;
const UNIMPLEMENTED = { ":status": "200", "content-type": "application/grpc", "grpc-status": "12" };

function frame(type: number, flags: number, stream: number, payload: number[]) {
  return Buffer.from([0, 0, payload.length, type, flags, 0, 0, 0, stream, ...payload]);
}

function answerProbe(socket: Socket) {
  let received = Buffer.alloc(0);
  socket.write(frame(FRAME.settings, 0, 0, []));
  socket.on("data", (data: Buffer) => {
    received = Buffer.concat([received, data]);
    for (let at = PREFACE_BYTES; at + FRAME_HEAD_BYTES <= received.length; ) {
      if (received[at + 3] === FRAME.headers && socket.writable) {
        const literal = (text: string) => [text.length, ...Buffer.from(text)];
        const headers = Object.entries(UNIMPLEMENTED).flatMap(([name, value]) => [
          0,
          ...literal(name),
          ...literal(value),
        ]);
        socket.write(frame(FRAME.goAway, 0, 0, [0, 0, 0, 1, 0, 0, 0, 0]));
        socket.end(frame(FRAME.headers, END_OF_HEADERS_AND_STREAM, 1, headers));
      }
      at += FRAME_HEAD_BYTES + received.readUIntBE(at, 3);
    }
  });
}

const plugin = spawn(process.execPath, process.argv.slice(2), { stdio: ["inherit", "pipe", "inherit"] });
plugin.on("exit", (status) => process.exit(status ?? 1));
const port = Number.parseInt(String(await once(plugin.stdout, "data")), 10);
let isProbed = false;
const front = createServer({ noDelay: true }, (socket) => {
  socket.on("error", () => socket.destroy());
  if (isProbed)
    socket.pipe(connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => socket.destroy())).pipe(socket);
  else answerProbe(socket);
  isProbed = true;
});
await once(front.listen(0, "127.0.0.1"), "listening");
console.log(Object(front.address()).port);
plugin.stdout.pipe(process.stdout);
