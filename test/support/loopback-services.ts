import { findGoogleEmulators, GOOGLE_EMULATOR_TOKEN } from "../../emulator/google-emulators.ts";
import type { Connection, Service } from "../../shared/adapters/connection.ts";

export const PROJECT = "test-project";
/** Covers the start of a Java emulator on a busy machine. */
export const GOOGLE_START_MS = 120_000;

export function connectionTo(service: Service, url: string, accessToken = GOOGLE_EMULATOR_TOKEN): Connection {
  return {
    project: PROJECT,
    universeDomain: "googleapis.com",
    versions: {},
    endpoints: { [service]: url },
    accessToken,
  };
}

/** Where Google's emulators are not installed, the suite's tests are listed as pending. */
export function describeOnGoogle(title: string, suite: () => void): void {
  if (findGoogleEmulators()) describe(title, suite);
  else describe.skip(`${title} (not installed)`, suite);
}
