import { createHash } from "node:crypto";
import type { StoredObject } from "./model.ts";

/** Base64, as the JSON API gives them. */
export interface Checksums {
  md5Hash: string;
  crc32c: string;
}

/** Castagnoli's polynomial, reflected. Written here so that the client's check is against a second implementation. */
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

const computed = new WeakMap<StoredObject, Checksums>();

export function checksumsOf(data: string | Buffer): Checksums {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  let crc = -1;
  for (let index = 0; index < bytes.length; index++) {
    crc = (crc >>> 8) ^ (CRC_TABLE[(crc ^ (bytes[index] ?? 0)) & 0xff] ?? 0);
  }
  const crc32c = Buffer.alloc(4);
  crc32c.writeInt32BE(~crc);
  return { md5Hash: createHash("md5").update(bytes).digest("base64"), crc32c: crc32c.toString("base64") };
}

/** Computed when the wire first needs them, and only once. */
export function objectChecksums(object: StoredObject): Checksums {
  const checksums = computed.get(object) ?? checksumsOf(object.data);
  computed.set(object, checksums);
  return checksums;
}
