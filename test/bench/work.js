// The work that every system is given.
const TEXT = 'x'.repeat(130);

/** About 200 bytes of JSON. `n` numbers the messages of a trial, so that each can be ticked off. */
exports.payload = (n) => ({ n, orderId: '0b8f6c1e-6a53-4b0e-9d0a-3f1f4c2d7e55', note: TEXT });

exports.payloads = (from, count) => Array.from({ length: count }, (_, i) => exports.payload(from + i));

/** Milliseconds on a clock that all processes of the machine share. */
exports.clock = () => Number(process.hrtime.bigint()) / 1e6;

exports.INSERT_EFFECT = 'INSERT INTO effect (n) VALUES ($1)';
