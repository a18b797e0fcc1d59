import { parseBucketPath, refuseOversized } from "../../shared/adapters/storage/bucket-path.ts";
import { WriteRateError } from "../../shared/adapters/storage/write-rate.ts";
import type { BlobInfo, Blobs } from "../../shared/ports/blobs.ts";
import { authorizeStorage } from "../iam/storage.ts";
import { StorageError, type StorageModel } from "./model.ts";

/**
 * The port straight over the model, with no client and no wire. The bucket must exist. A caller that writes a name
 * twice in a second needs `pacedBlobs` around it, on its own clock.
 */
export function directBlobs(model: StorageModel, bucketPath: string, caller?: string): Blobs {
  const { bucket, prefix } = parseBucketPath(bucketPath);
  return {
    read: async (name, known) => {
      authorizeStorage(model, caller, { verb: "get", bucket, name: prefix + name });
      const object = model.read(bucket, prefix + name);
      if (object === undefined) return undefined;
      const version = String(object.generation);
      if (known?.name === name && known.version === version) return known;
      refuseOversized(object.sizeBytes);
      return {
        name,
        version,
        sizeBytes: object.sizeBytes,
        writtenAtMs: object.createdAtMs,
        text: object.data.toString(),
      };
    },
    write: async (name, data, ifVersion) => {
      const ifGeneration = ifVersion === undefined ? undefined : Number(ifVersion ?? 0);
      authorizeStorage(model, caller, { verb: "insert", bucket, name: prefix + name, ifGeneration });
      try {
        return (await model.writeInTime(bucket, prefix + name, { data, ifGeneration })) !== undefined;
      } catch (error) {
        throw error instanceof StorageError && error.status === 429 ? new WriteRateError(error.message) : error;
      }
    },
    list: async (start) => {
      authorizeStorage(model, caller, { verb: "list", bucket });
      const found: BlobInfo[] = [];
      let after: string | undefined;
      do {
        const page = model.list(bucket, prefix + start, after);
        for (const { name, generation, sizeBytes, createdAtMs } of page.objects) {
          found.push({
            name: name.slice(prefix.length),
            version: String(generation),
            sizeBytes,
            writtenAtMs: createdAtMs,
          });
        }
        after = page.next;
      } while (after !== undefined);
      return found;
    },
  };
}
