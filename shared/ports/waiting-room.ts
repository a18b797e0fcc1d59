/** One run of the prolog. */
export interface Ticket {
  name: string;
  job: number;
}

/** Where the prologs of `fast_start` wait for the agent. */
export interface WaitingRoom {
  /** Also those of prologs that were killed. */
  tickets(): Promise<Ticket[]>;
  /** Ends the prolog, if it still runs, and removes its ticket. */
  release(ticket: Ticket): Promise<void>;
  /** Prologs give up soon after the last call. */
  renewLease(): Promise<void>;
  /** Tells prologs which nodes are warm. Once the lifetime has passed, none waits. */
  postMap(map: [prefix: string, marks: string][], lifetimeSeconds: number): Promise<void>;
  /** From now on no prolog begins to wait. */
  withdrawMap(): Promise<void>;
}
