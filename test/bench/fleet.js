const { fork } = require('node:child_process');
const { EventEmitter, once } = require('node:events');
const path = require('node:path');

const TRIAL_LIMIT_MS = 600_000;

/** The worker processes of one trial. */
class Fleet extends EventEmitter {
  #children = [];
  #signal = AbortSignal.timeout(TRIAL_LIMIT_MS);

  /** Runs `trial` with the workers loaded and connected but not started, and ends them whatever happens. */
  static async run(options, trial) {
    const fleet = new Fleet(options);
    try {
      await Promise.all(fleet.#children.map((child) => fleet.#answerOf(child)));
      return await trial(fleet);
    } finally {
      fleet.removeAllListeners().on('error', () => {});
      await Promise.all(fleet.#children.map((child) => child.connected && (child.disconnect(), once(child, 'exit'))));
    }
  }

  constructor({ processes = 1, ...options }) {
    super();
    this.total = options.total;
    for (let i = 0; i < processes; i++) {
      const execArgv = process.env.BENCH_PROFILE ? ['--cpu-prof', `--cpu-prof-dir=${process.env.BENCH_PROFILE}`] : [];
      const child = fork(path.join(__dirname, 'worker-process.js'), [JSON.stringify(options)], {
        serialization: 'advanced',
        execArgv,
      });
      child.handled = 0;
      child.on('message', ({ handled, answer }) => {
        child.handled = handled ?? child.handled;
        this.emit(answer ? `answer ${child.pid}` : 'progress', answer);
      });
      child.on('exit', (code) => this.emit('error', new Error(`A ${options.system} worker ended with code ${code}.`)));
      this.#children.push(child);
    }
  }

  ask(command) {
    return Promise.all(this.#children.map((child) => (child.send(command), this.#answerOf(child))));
  }

  async handled(count) {
    while (this.#children.reduce((sum, { handled }) => sum + handled, 0) < count) {
      await once(this, 'progress', { signal: this.#signal });
    }
  }

  /** Stops the workers, and throws unless every message was handled exactly once. */
  async stopAndVerify() {
    const answers = await this.ask('stop');
    for (let n = 0; n < this.total; n++) {
      const runs = answers.reduce((sum, answer) => sum + answer.runs[n], 0);
      if (runs !== 1) throw new Error(`Message ${n} was handled ${runs} times.`);
    }
    return answers;
  }

  async #answerOf(child) {
    return (await once(this, `answer ${child.pid}`, { signal: this.#signal }))[0];
  }
}

module.exports = { Fleet };
