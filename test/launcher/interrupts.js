const PATIENCE_MS = 30_000;

/** Gives an AbortSignal whose reason is the name of the first signal received. Bounds the clean-up that follows. */
function trapInterrupts() {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(name, () => {
      controller.abort(name);
      setTimeout(() => process.exit(1), PATIENCE_MS).unref();
    });
  }
  return controller.signal;
}

module.exports = { trapInterrupts };
