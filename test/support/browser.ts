import { chromium, type Browser, type BrowserContextOptions, type Page } from 'playwright-core';
import { ensureProgram } from '../launcher';

const INSTALL_TIMEOUT_MS = 900_000;

/**
 * Gives the tests of a file Debian's Chromium, or the one that CHROMIUM names. A test fails if one of its pages throws
 * or breaks the Content-Security-Policy.
 */
export function useBrowser() {
  let browser: Browser | undefined;
  const problems: string[] = [];

  beforeAll(async () => {
    const executablePath = process.env.CHROMIUM ?? (await ensureProgram({ name: 'chromium', debian: 'chromium' }));
    // Chromium's sandbox cannot start as root.
    const chromiumSandbox = process.getuid?.() !== 0;
    browser = await chromium.launch({ executablePath, chromiumSandbox, args: ['--disable-gpu', '--disable-quic'] });
  }, INSTALL_TIMEOUT_MS);
  afterEach(async () => {
    for (const context of browser?.contexts() ?? []) await context.close();
    expect(problems.splice(0)).toEqual([]);
  });
  afterAll(() => browser?.close());

  return async function open(url: string, options?: BrowserContextOptions): Promise<Page> {
    const page = await (await browser!.newContext(options)).newPage();
    page.setDefaultTimeout(45_000);
    page.on('pageerror', (error) => problems.push(String(error)));
    page.on('console', (line) => /Content.Security.Policy|Trusted/i.test(line.text()) && problems.push(line.text()));
    await page.goto(url);
    return page;
  };
}
