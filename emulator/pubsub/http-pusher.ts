import { request } from "node:http";
import type { Pusher } from "./push.ts";

/** Pushes to an HTTP endpoint. Not `fetch`, which gives up after 300 s, half of the longest deadline. */
export function httpPusher(url: string): Pusher {
  return (envelope, signal) =>
    new Promise((resolve, reject) => {
      // A new connection each time: one that the endpoint had just closed as idle would count as a refusal.
      const options = { method: "POST", agent: false, signal, headers: { "content-type": "application/json" } };
      request(url, options, (response) => resolve(response.resume().statusCode ?? 0))
        .on("error", reject)
        .end(JSON.stringify(envelope));
    });
}
