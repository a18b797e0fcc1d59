/** The time that a model lives in: the real one behind the wire servers, a virtual one in a simulation. */
export interface Timeline {
  nowMs(): number;
  /** Runs `action` later, and returns what cancels it. */
  after(delayMs: number, action: () => void): () => void;
  /** Uniform in [0, 1). */
  random(): number;
}

export const realTimeline: Timeline = {
  nowMs: () => Date.now(),
  after: (delayMs, action) => {
    const timer = setTimeout(action, delayMs).unref();
    return () => clearTimeout(timer);
  },
  random: () => Math.random(),
};

/** A wire server that listens on a free loopback port. */
export interface WireServer {
  /** Such as `http://127.0.0.1:40123`. */
  url: string;
  close(): Promise<void>;
}
