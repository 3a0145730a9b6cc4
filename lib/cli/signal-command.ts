import type { Command } from 'commander';
import { readJson } from '../support/read-json';
import type { CommandContext } from './command-context';
import { UsageError } from './errors';
import { requireMessage } from './message-commands';
import { printable } from './text';

/** Adds the command `signal`. */
export function addSignalCommand(program: Command, context: CommandContext): void {
  program
    .command('signal')
    .description('send a signal to a workflow')
    .argument('<id>', 'the id of the workflow')
    .argument('<name>', 'the name of the signal')
    .argument('[payload]', "JSON. One that fails the signal's schema fails the step that takes it")
    .option('-y, --yes', 'do not ask, even if it is not waiting for this signal')
    .action(async (id: string, name: string, json: string | undefined, { yes }: { yes?: true }) => {
      const payload = parsePayload(json);
      const { type, state, steps = [] } = await requireMessage(context, id);
      const ended = (): Error => new Error(`The workflow ${id} has ended, so nothing was sent.`);
      if (state !== 'New' && state !== 'InProgress') throw ended();
      // A signal with a misspelt name would be kept and never received, so ask first if no step waits for this name.
      const awaited = steps.flatMap((step) => (step.state === 'Waiting' && step.signal) || []);
      if (!awaited.includes(name) && !yes) {
        const others = awaited.length > 0 ? `, but for '${awaited.join("', '")}'` : '';
        const warning = `This '${type}' is not waiting for '${name}'${others}. The signal would be kept until it does.`;
        if (!(await context.terminal.confirm(printable(warning)))) throw new Error('Nothing was sent.');
      }
      if ((await (await context.admin()).signal(id, name, payload)) === 0) throw ended();
      context.report({ id, name, sent: true }, () => `Sent '${printable(name)}' to ${id}.`);
    });
}

/** The error does not quote the text, because payloads stay out of errors. */
function parsePayload(json: string | undefined): unknown {
  try {
    return json === undefined ? undefined : readJson(json);
  } catch {
    throw new UsageError(`The payload is not JSON. Text needs quotes of its own, as in '"yes"' or '{"by":"ann"}'.`);
  }
}
