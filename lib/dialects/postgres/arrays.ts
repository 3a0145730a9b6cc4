// Builds arrays in PostgreSQL's binary format, which is how `pg` sends a Buffer. An array is a header, and then each
// element as its length in four bytes followed by its content. A null has the length -1 and no content.

const JSON_OID = 114;
const UUID_OID = 2950;
const HEADER_BYTES = 20;

/** For each of a UUID's 16 bytes, where its two hex digits begin in the UUID's text. */
const UUID_BYTES = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
/** The value of a hex digit by its character code, or NaN for any other character. */
const HEX_VALUES = Array.from({ length: 128 }, (_, code) => parseInt(String.fromCharCode(code), 16));

/**
 * Encodes a `uuid[]`. Text would be slower, since the server takes longer to parse a UUID than to look it up in an index.
 * The digits are decoded here, because removing the dashes for `Buffer.write` would create a tenth of a drain's garbage.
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

/** Encodes a `json[]`. In the text format, the driver would escape every quote, and the server would unescape it. */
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
  const dimensions = 1;
  const lowerBound = 1;
  const header = [dimensions, Number(hasNulls), type, count, lowerBound];
  header.forEach((field, index) => buffer.writeInt32BE(field, 4 * index));
  return buffer;
}
