import type { ComponentChildren, VNode } from 'preact';
import { useContext, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { refresh, SessionContext } from '../client';
import { Store, useStore } from '../store';

const NOTICE_MS = 6000;

interface Question {
  readonly title: string;
  readonly text: string;
  readonly verb: string;
  readonly isDangerous?: boolean;
}

const question = new Store<(Question & { answer: (yes: boolean) => void }) | undefined>(undefined);
const notice = new Store<{ text: string; isError: boolean } | undefined>(undefined);

/** Resolves with whether the operator agreed. */
export function ask(asked: Question): Promise<boolean> {
  return new Promise((answer) => question.set({ ...asked, answer }));
}

interface ActionProps {
  /** Resolves with what to tell the operator, or with nothing if they backed out. */
  run: () => Promise<string | undefined>;
  /** A fuller name, for a button that is repeated in each row. */
  label?: string;
  look?: 'primary' | 'danger';
  children: ComponentChildren;
}

/** A button that changes something. A read-only dashboard has none. */
export function Action({ run, label, look, children }: ActionProps): VNode | null {
  const [isBusy, setBusy] = useState(false);
  if (useContext(SessionContext).readOnly) return null;
  const perform = async (): Promise<void> => {
    setBusy(true);
    try {
      const text = await run();
      if (text) notice.set({ text, isError: false });
    } catch (error) {
      notice.set({ text: (error as Error).message, isError: true });
    }
    setBusy(false);
    refresh.set(undefined);
  };
  // Not `disabled`, which would drop the keyboard's focus.
  return (
    <button class={look} aria-label={label} aria-disabled={isBusy} onClick={() => isBusy || void perform()}>
      {children}
    </button>
  );
}

/** The browser's own modal dialog traps the focus, closes on Escape and gives the focus back. */
export function Confirmation(): VNode | null {
  const asked = useStore(question);
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), [asked]);
  if (!asked) return null;
  const onClose = (): void => {
    asked.answer(dialog.current?.returnValue === 'yes');
    question.set(undefined);
  };
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="question" aria-describedby="consequence">
      <h2 id="question">{asked.title}</h2>
      <p id="consequence">{asked.text}</p>
      <div class="tools">
        <button onClick={() => dialog.current?.close('no')}>Go back</button>
        <button class={asked.isDangerous ? 'danger' : 'primary'} onClick={() => dialog.current?.close('yes')}>
          {asked.verb}
        </button>
      </div>
    </dialog>
  );
}

/** The result of the last action. An error stays until it is dismissed. */
export function Notice(): VNode {
  const shown = useStore(notice);
  useEffect(() => {
    if (!shown || shown.isError) return;
    const timer = setTimeout(() => notice.set(undefined), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="notices" role="status">
      {shown && (
        <div class={`notice ${shown.isError ? 'bad' : 'good'}`}>
          <p>{shown.text}</p>
          <button class="quiet" aria-label="Dismiss" onClick={() => notice.set(undefined)}>
            ×
          </button>
        </div>
      )}
    </div>
  );
}
