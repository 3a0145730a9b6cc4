// Arrays in PostgreSQL's binary format, which `pg` uses for a Buffer.

const JSON_OID = 114;
const UUID_OID = 2950;
const HEADER_BYTES = 20;

/** Where the two digits of each byte begin, in the text of a UUID. */
const UUID_BYTES = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
/** By character code. */
const HEX_VALUES = Array.from({ length: 128 }, (_, code) => parseInt(String.fromCharCode(code), 16));

/**
 * A `uuid[]`. The server takes longer to read a UUID from text than to look it up. Taking out the dashes for
 * `Buffer.write` would make a tenth of all the garbage of a drain.
 */
export function uuidArray(ids: readonly string[]): Buffer {
  const buffer = allocate(UUID_OID, ids.length, false, 16 * ids.length);
  let at = HEADER_BYTES;
  for (const id of ids) {
    at = buffer.writeInt32BE(16, at);
    for (const digit of UUID_BYTES) {
      const byte = 16 * HEX_VALUES[id.charCodeAt(digit)]! + HEX_VALUES[id.charCodeAt(digit + 1)]!;
      if (Number.isNaN(byte) || id.length !== 36) throw new TypeError('An id or a token is not a UUID.');
      buffer[at++] = byte;
    }
  }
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
