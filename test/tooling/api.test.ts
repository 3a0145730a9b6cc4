import fs from 'node:fs';
import { createReport, REPORT_FILE } from './fixtures/api-report';

test('the public API is as reported (after a deliberate change, run `npm run api`)', () => {
  expect(createReport()).toBe(fs.readFileSync(REPORT_FILE, 'utf8'));
}, 300_000);
