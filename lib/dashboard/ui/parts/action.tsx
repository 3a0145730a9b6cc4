import type { ComponentChildren, VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import { SessionContext } from '../query';
import { perform, type Work } from './notice';
import { once } from './once';

interface ActionProps {
  run: Work;
  /** A fuller name, for a button that is repeated in each row. */
  label?: string;
  look?: 'primary' | 'danger';
  children: ComponentChildren;
}

/** A button that changes something. A read-only dashboard has none. */
export function Action({ run, label, look, children }: ActionProps): VNode | null {
  const [isBusy, setBusy] = useState(false);
  if (useContext(SessionContext).readOnly) return null;
  const press = (): void => {
    if (isBusy) return;
    setBusy(true);
    void perform(run).finally(() => setBusy(false));
  };
  // The busy button is `aria-disabled` and not `disabled`, which would make it lose the keyboard's focus.
  return (
    <button class={look} aria-label={label} aria-disabled={isBusy} {...once(press)}>
      {children}
    </button>
  );
}
