#!/usr/bin/env node
import { runCli } from './program';

const { stdin, stdout, stderr, env } = process;

// A reader that has seen enough, such as `head`, closes the pipe.
stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

void runCli(process.argv.slice(2), { stdin, stdout, stderr, env }).then((code) => {
  // A data source file may leave timers or sockets open, so the process exits by itself once its output is flushed.
  stdout.write('', () => stderr.write('', () => process.exit(code)));
});
