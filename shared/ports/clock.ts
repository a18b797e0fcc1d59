/** Time and chance, so that a simulation can supply both. */
export interface Clock {
  nowMs(): number;
  sleep(durationMs: number): Promise<void>;
  /** Uniform in [0, 1). */
  random(): number;
}
