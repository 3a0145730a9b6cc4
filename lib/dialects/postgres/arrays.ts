// Arrays in PostgreSQL's binary format, which `pg` uses for a Buffer.

const JSON_OID = 114;
const UUID_OID = 2950;
const HEADER_BYTES = 20;

/** A `uuid[]`. The server takes longer to read a UUID from text than to look it up. */
export function uuidArray(ids: readonly string[]): Buffer {
  const buffer = allocate(UUID_OID, ids.length, false, 16 * ids.length);
  // Each element follows its length, which is 16.
  buffer.write(['', ...ids].join('00000010').replaceAll('-', ''), HEADER_BYTES, 'hex');
  return buffer;
}

/** A `json[]`. As text, both ends would work over every quote. */
export function jsonArray(texts: readonly (string | null)[]): Buffer {
  const bytes = texts.reduce((sum, text) => sum + (text === null ? 0 : Buffer.byteLength(text)), 0);
  const buffer = allocate(JSON_OID, texts.length, texts.includes(null), bytes);
  let at = HEADER_BYTES;
  for (const text of texts) {
    const length = text === null ? 0 : buffer.write(text, at + 4);
    at = buffer.writeInt32BE(text === null ? -1 : length, at) + length;
  }
  return buffer;
}

function allocate(type: number, count: number, hasNulls: boolean, contentBytes: number): Buffer {
  const buffer = Buffer.alloc(HEADER_BYTES + 4 * count + contentBytes);
  // The number of dimensions comes first, and the first index last.
  [1, Number(hasNulls), type, count, 1].forEach((field, index) => buffer.writeInt32BE(field, 4 * index));
  return buffer;
}
