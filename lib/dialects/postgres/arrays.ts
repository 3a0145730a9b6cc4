const JSON_OID = 114;
const HEADER_BYTES = 20;

/** UUIDs need no quoting, which spares `pg` from escaping thousands of them. */
export function uuidArray(ids: readonly string[]): string {
  return `{${ids.join(',')}}`;
}

/** A `json[]` in the binary format, which `pg` uses for a Buffer. As text, both ends would work over every quote. */
export function jsonArray(texts: readonly (string | null)[]): Buffer {
  const size = texts.reduce((sum, text) => sum + 4 + (text === null ? 0 : Buffer.byteLength(text)), HEADER_BYTES);
  const buffer = Buffer.allocUnsafe(size);
  let at = 0;
  // Dimensions, whether there are nulls, the type of the elements, their number, and the first index.
  for (const field of [1, Number(texts.includes(null)), JSON_OID, texts.length, 1]) at = buffer.writeInt32BE(field, at);
  for (const text of texts) {
    const length = text === null ? 0 : buffer.write(text, at + 4);
    at = buffer.writeInt32BE(text === null ? -1 : length, at) + length;
  }
  return buffer;
}
