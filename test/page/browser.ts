import { existsSync } from "node:fs";
import { chromium } from "playwright-core";
import { ownFile } from "../../shared/adapters/own-files.ts";

const CHROMIUM = ownFile(".tools/chromium/bin/chromium");
export const HAS_CHROMIUM = existsSync(CHROMIUM);

/** A browser that can reach only 127.0.0.1: it has no proxy, and every other name and address fails to resolve. */
export function launchBrowser() {
  return chromium.launch({
    executablePath: CHROMIUM,
    // Its handler would keep the test run alive. The browser ends anyway when its pipe closes.
    handleSIGTERM: false,
    args: [
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      "--no-proxy-server",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--disable-quic",
      "--disable-gpu",
    ],
  });
}
