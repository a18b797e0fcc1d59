/** For `node --import`: the Functions Framework's command cannot be given an address, and does not tell its port. */
import { Server } from "node:http";
import { type AddressInfo, Server as NetServer } from "node:net";

Server.prototype.listen = function (this: Server, _port: unknown, onListening?: () => void) {
  this.once("listening", () => process.send?.((this.address() as AddressInfo).port));
  return NetServer.prototype.listen.call(this, { host: "127.0.0.1", port: 0 }, onListening);
} as Server["listen"];
