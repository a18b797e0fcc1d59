import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

/**
 * Slurm binds the host name's address or all of them, never a chosen one. So a VM's own address is a relay to its
 * slurmd, on the same port. Returns what closes it, with every connection.
 */
export async function startRelay(from: string, to: string, port: number): Promise<() => void> {
  const sockets = new Set<Socket>();
  const pipe = (source: Socket, target: Socket): void => {
    sockets.add(source);
    source.on("close", () => sockets.delete(source)).on("error", () => target.destroy());
    source.pipe(target);
  };
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (caller) => {
    const slurmd = connect({ host: to, port, allowHalfOpen: true, noDelay: true });
    pipe(caller, slurmd);
    pipe(slurmd, caller);
  });
  await once(server.listen(port, from), "listening");
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}
