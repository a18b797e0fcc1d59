import { StorageError } from "./model.ts";

/** The two parts of a multipart upload: the object's metadata as JSON, then its bytes. */
export function parseMultipart(contentType: string, body: Buffer): { metadata: unknown; data: Buffer } {
  const boundary = /^multipart\/related;\s*boundary="?([^";]+)"?$/.exec(contentType)?.[1];
  if (boundary === undefined) throw malformed("the content type must be multipart/related, with a boundary");
  const delimiter = `\r\n--${boundary}`;
  const parts: Buffer[] = [];
  // The first delimiter has no line break before it.
  let start = body.indexOf(delimiter.trimStart());
  for (let end = body.indexOf(delimiter, start); start >= 0 && end >= 0; end = body.indexOf(delimiter, start)) {
    const part = body.subarray(start, end);
    const headersEnd = part.indexOf("\r\n\r\n");
    if (headersEnd < 0) throw malformed("a part has no headers");
    parts.push(part.subarray(headersEnd + 4));
    start = end + delimiter.length;
  }
  const [metadata, data] = parts;
  if (!metadata || !data || parts.length > 2 || body.toString("latin1", start, start + 2) !== "--") {
    throw malformed("it must have exactly two parts and a closing boundary");
  }
  try {
    return { metadata: JSON.parse(metadata.toString()), data };
  } catch {
    throw malformed("the first part is not JSON");
  }
}

function malformed(why: string): StorageError {
  return new StorageError(400, "invalid", `Malformed multipart body: ${why}.`);
}
