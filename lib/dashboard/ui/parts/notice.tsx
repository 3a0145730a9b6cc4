import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { CallError } from '../client';
import { denial, refresh } from '../query';
import { Store, useStore } from '../store';
import { once } from './once';

const NOTICE_MS = 10_000;

/** What to tell the operator. */
export interface Report {
  readonly text: string;
  /** Only a `'good'` notice goes away by itself. Default: `'good'`. */
  readonly tone?: 'good' | 'warn' | 'bad' | 'busy';
  readonly link?: { readonly text: string; readonly href: string };
  readonly button?: { readonly text: string; readonly press: () => void };
  /** From 0 to 1. */
  readonly progress?: number;
}

/** Resolves with what to tell the operator, or with nothing if they backed out. */
export type Work = () => Promise<Report | string | undefined>;

export const notice = new Store<Report | undefined>(undefined);
denial.subscribe((denied) => denied && notice.set(undefined));

export function causeOf(error: unknown): string {
  const { message, detail } = error as CallError;
  return detail ? `${message} It said: ${detail}` : message;
}

export async function perform(work: Work): Promise<void> {
  const report = await work().catch((error: unknown): Report => ({ text: causeOf(error), tone: 'bad' }));
  if (report) notice.set(typeof report === 'string' ? { text: report } : report);
  refresh.set(undefined);
}

/** The progress or the result of the last action. */
export function Notice(): VNode {
  const shown = useStore(notice);
  const dismiss = (): void => notice.set(undefined);
  useEffect(() => {
    if (!shown || (shown.tone ?? 'good') !== 'good') return;
    const timer = setTimeout(dismiss, NOTICE_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="notices" role="status">
      {shown && (
        <div class={`notice ${shown.tone ?? 'good'}`}>
          <p>
            {shown.text} {shown.link && <a href={shown.link.href}>{shown.link.text}</a>}
            {shown.progress !== undefined && <progress value={shown.progress} />}
          </p>
          {shown.button && <button {...once(shown.button.press)}>{shown.button.text}</button>}
          {shown.progress === undefined && (
            <button class="quiet" aria-label="Dismiss" onClick={dismiss}>
              ×
            </button>
          )}
        </div>
      )}
    </div>
  );
}
