import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { denial } from '../query';
import { route } from '../route';
import { Store, useStore } from '../store';
import { causeOf } from './notice';
import { once } from './once';
import { Facts } from './values';

type Values = Record<string, string>;

interface Question {
  readonly title: string;
  readonly text: string;
  readonly verb: string;
  readonly isDangerous?: boolean;
  /** Names and values that say what the action applies to. */
  readonly facts?: Record<string, ComponentChildren>;
  /** Form inputs, whose values go to `submit` by their names. */
  readonly fields?: ComponentChildren;
  /** Gets the values of the fields. If it fails, the dialog stays, with what was typed. */
  readonly submit?: (values: Values) => Promise<unknown>;
}

const question = new Store<(Question & { answer: (yes: boolean) => void }) | undefined>(undefined);

function close(yes: boolean): void {
  question.value?.answer(yes);
  question.set(undefined);
}

// A question is about the page that it was asked on, so it closes when that page is left, or access is denied.
route.subscribe(() => close(false));
denial.subscribe((denied) => denied && close(false));

/** Resolves with whether the operator agreed. */
export function ask(asked: Question): Promise<boolean> {
  close(false);
  return new Promise((answer) => question.set({ ...asked, answer }));
}

/** Resolves with what `submit` gave, or with nothing if the operator backed out. */
export async function askFor<T>(asked: Question, submit: (values: Values) => Promise<T>): Promise<T | undefined> {
  let submitted: Promise<T> | undefined;
  const isAgreed = await ask({ ...asked, submit: (values) => (submitted = submit(values)) });
  // Closing the dialog does not undo a request that has been sent, so the operator is still told of its success.
  return isAgreed ? submitted : submitted?.catch(() => undefined);
}

export function Dialog(): VNode | null {
  const asked = useStore(question);
  return asked ? <OpenDialog key={asked} asked={asked} /> : null;
}

/** The browser's own modal dialog traps the focus, closes on Escape and gives the focus back. */
function OpenDialog({ asked }: { asked: Question }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  useLayoutEffect(() => dialog.current!.showModal(), []);
  const agree = async (): Promise<void> => {
    const form = dialog.current!.querySelector('form')!;
    if (state.isBusy || !form.reportValidity()) return;
    setState({ isBusy: true });
    try {
      await asked.submit?.(Object.fromEntries(new FormData(form)) as Values);
      dialog.current?.close('yes');
    } catch (error) {
      setState({ error: causeOf(error) });
    }
  };
  const onClose = (): void => close(dialog.current?.returnValue === 'yes');
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="question" aria-describedby="consequence">
      <form>
        <h2 id="question">{asked.title}</h2>
        <p id="consequence">{asked.text}</p>
        {asked.facts && <Facts facts={asked.facts} />}
        {asked.fields}
        {state.error && (
          <p class="toned bad" role="alert">
            {state.error}
          </p>
        )}
        <div class="tools">
          <button type="button" {...once(() => dialog.current?.close('no'))}>
            Go back
          </button>
          <button
            class={asked.isDangerous ? 'danger' : 'primary'}
            aria-disabled={state.isBusy}
            {...once(() => void agree())}
          >
            {asked.verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}
