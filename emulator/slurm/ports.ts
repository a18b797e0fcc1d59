import { createServer, type Server } from "node:net";

/** Linux hands out ports from 32768 to outgoing connections, which could take one that a node needs later. */
const PORT_RANGE = { first: 12_000, end: 32_768 };
const BLOCK_SIZE = 128;

/**
 * Ports that stay free until a daemon needs them. Listening on the first port of a block claims the whole block
 * against other clusters, and the claim ends with the process, however that ends.
 */
export class PortClaims {
  readonly #address: string;
  readonly #claims: Server[] = [];
  readonly #free: number[] = [];

  constructor(address: string) {
    this.#address = address;
  }

  async take(): Promise<number> {
    for (;;) {
      const port = this.#free.shift();
      if (port !== undefined) return port;
      await this.#claimBlock();
    }
  }

  async release(): Promise<void> {
    await Promise.all(this.#claims.splice(0).map(close));
  }

  async #claimBlock(): Promise<void> {
    for (let first = PORT_RANGE.first; first + BLOCK_SIZE <= PORT_RANGE.end; first += BLOCK_SIZE) {
      const claim = await listen(first, "127.0.0.1");
      if (!claim) continue;
      this.#claims.push(claim);
      for (let port = first + 1; port < first + BLOCK_SIZE; port++) {
        const probe = await listen(port, this.#address);
        if (!probe) continue;
        await close(probe);
        this.#free.push(port);
      }
      return;
    }
    throw new Error(`No free port is left from ${PORT_RANGE.first} to ${PORT_RANGE.end}. Stop another local cluster.`);
  }
}

function listen(port: number, host: string): Promise<Server | undefined> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.once("error", (error: NodeJS.ErrnoException) =>
      error.code === "EADDRINUSE" ? resolve(undefined) : reject(error),
    );
    server.listen(port, host, () => resolve(server));
  });
}

function close(server: Server): Promise<void> {
  return new Promise((resolve) => server.close(() => resolve()));
}
