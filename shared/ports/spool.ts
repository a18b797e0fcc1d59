export interface SpoolItem {
  counter: number;
  body: string;
  isSent: boolean;
}

export interface SpoolContents {
  /** What `saveLedger` last wrote. */
  ledger: string | undefined;
  /** In order of counter. */
  items: SpoolItem[];
}

/** The controller's durable journal. Hooks and the agent use it at the same time, from different processes. */
export interface Spool {
  /** Stores the body durably under a counter above that of every append that has returned. The first is 1. */
  append(body: string): Promise<number>;
  /** Holds every item whose `append` has returned and that `prune` has not dropped, with no gaps among the rest. */
  read(): Promise<SpoolContents>;
  markSent(counter: number): Promise<void>;
  /** Atomic and durable. Only the agent calls it. */
  saveLedger(body: string): Promise<void>;
  /** Drops the items with a counter below this one. The newest item always stays. Only the agent calls it. */
  prune(belowCounter: number): Promise<void>;
}
