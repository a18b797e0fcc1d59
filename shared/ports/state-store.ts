export interface StoredDocument {
  /** `collection/id`. */
  path: string;
  /** JSON text. */
  body: string;
  /** Changes with every write that changes the document, and is never used twice. */
  version: string;
}

export interface DocumentWrite {
  path: string;
  /** `null` deletes the document. */
  body: string | null;
  /** The version that the document must have; `null`: it must be absent; left out: anything. */
  ifVersion?: string | null;
  /** After this the store may drop the document. It may also keep it for a day longer. */
  expiresAtMs?: number;
}

/** The store will not take these writes, as when a document is too large. Nothing was written. */
export class InvalidCommitError extends Error {}

export interface StateStore {
  /** One consistent view of these documents, in the order asked. */
  read(paths: string[]): Promise<(StoredDocument | undefined)[]>;
  /**
   * All or nothing. A commit with a precondition returns false when that failed, or when others kept contending for its
   * documents. When it throws anything but `InvalidCommitError`, the commit may have happened.
   */
  commit(writes: DocumentWrite[]): Promise<boolean>;
  /** Every document of a collection, which may be nested: `collection/id/collection`. */
  list(collection: string): Promise<StoredDocument[]>;
}
