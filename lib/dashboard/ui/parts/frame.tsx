import type { ComponentChildren, VNode } from 'preact';
import { useContext, useEffect } from 'preact/hooks';
import { SessionContext } from '../query';
import { Icon, type IconName } from './icon';

interface Titled {
  title: string;
  note?: ComponentChildren;
  tools?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, note, tools, children }: Titled): VNode {
  const session = useContext(SessionContext);
  useEffect(() => void (document.title = `${title} · ${session.title}`), [title, session.title]);
  return (
    <>
      <header class="page-head">
        <div>
          <h1>{title}</h1>
          {note && <div class="note">{note}</div>}
        </div>
        <div class="tools">{tools}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, note, tools, children }: Titled): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="note">{note}</span>
        <div class="tools">{tools}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ icon, title, children }: Titled & { icon: IconName }): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Banner({ tone, children }: { tone: 'warn' | 'bad' | 'info'; children: ComponentChildren }): VNode {
  return (
    <div class={`banner ${tone}`}>
      <Icon name={tone === 'info' ? 'schedules' : 'failures'} />
      <div>{children}</div>
    </div>
  );
}
