import type { FunctionComponent, VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { manageFocusAndScroll } from './focus-and-scroll';
import { FailuresPage } from './pages/failures';
import { InstancesPage } from './pages/instances';
import { MessagePage } from './pages/message';
import { MessagesPage } from './pages/messages';
import { OverviewPage } from './pages/overview';
import { SchedulesPage } from './pages/schedules';
import { SearchPage } from './pages/search';
import { SubscriptionsPage } from './pages/subscriptions';
import { ThrottlesPage } from './pages/throttles';
import { WorkflowsPage } from './pages/workflows';
import { Await } from './parts/await';
import { Dialog } from './parts/dialog';
import { Empty, Page } from './parts/frame';
import { Icon } from './parts/icon';
import { Notice } from './parts/notice';
import { Badge } from './parts/values';
import { denial, isLive, SessionContext, stalledQueries, useQuery } from './query';
import { go, link, route, type Params } from './route';
import { useStore } from './store';
import { isDark, toggleTheme } from './theme';

const PAGES = new Map<string, FunctionComponent<{ params: Params }>>([
  ['overview', OverviewPage],
  ['messages', MessagesPage],
  ['message', MessagePage],
  ['search', SearchPage],
  ['failures', FailuresPage],
  ['workflows', WorkflowsPage],
  ['throttles', ThrottlesPage],
  ['schedules', SchedulesPage],
  ['subscriptions', SubscriptionsPage],
  ['instances', InstancesPage],
]);
const MENU = [
  'overview',
  'messages',
  'failures',
  'workflows',
  'schedules',
  'subscriptions',
  'throttles',
  'instances',
] as const;
const SESSION_REFRESH_MS = 30_000;

export function App(): VNode {
  const { page, params } = useStore(route);
  const denied = useStore(denial);
  const session = useQuery('session', {}, denied ? undefined : SESSION_REFRESH_MS);
  const main = useRef<HTMLElement>(null);
  const Current = PAGES.get(page) ?? UnknownPage;
  useLayoutEffect(() => manageFocusAndScroll(main.current!), []);

  return (
    <div class="shell">
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <aside class="side">
        <div class="brand">
          <Icon name="logo" />
          {session.data?.title}
        </div>
        <Search />
        <nav aria-label="Pages">
          {MENU.map((name) => (
            <a href={link(name)} aria-current={[page, `${page}s`].includes(name) ? 'page' : undefined}>
              <Icon name={name} />
              {name[0]!.toUpperCase() + name.slice(1)}
            </a>
          ))}
        </nav>
        <footer>
          <LiveSwitch />
          {session.data?.readOnly && <Badge tone="plain">Read-only</Badge>}
          <button class="quiet" aria-label="Dark theme" aria-pressed={useStore(isDark)} onClick={toggleTheme}>
            <Icon name="theme" />
          </button>
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        {/* Once there is a session, the page reports its own errors. */}
        <Await query={denied ? { error: denied } : session.data ? { data: session.data } : session}>
          {(value) => (
            <SessionContext.Provider value={value}>
              <Current params={params} />
            </SessionContext.Provider>
          )}
        </Await>
      </main>
      <Dialog />
      <Notice />
    </div>
  );
}

function LiveSwitch(): VNode {
  const live = useStore(isLive);
  const denied = useStore(denial);
  const isStalled = useStore(stalledQueries) > 0;
  const [tone, text] = !live ? ['plain', 'Frozen'] : denied || isStalled ? ['warn', 'Stalled'] : ['good', 'Live'];
  return (
    <button class={`quiet live ${tone}`} aria-pressed={live} title="Update by itself" onClick={() => isLive.set(!live)}>
      {text}
    </button>
  );
}

function Search(): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const isShortcut = event.key === '/' && !event.ctrlKey && !event.metaKey;
      if (!isShortcut || (event.target as Element).matches('input, textarea')) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    const text = input.current!.value.trim();
    input.current!.value = '';
    if (text) go('search', { id: text });
  };
  return (
    <form class="search" role="search" onSubmit={onSubmit}>
      <Icon name="search" />
      <input ref={input} aria-label="Find by entity, correlation, tenant or message id" placeholder="Find by id" />
      <kbd aria-hidden="true">/</kbd>
    </form>
  );
}

function UnknownPage(): VNode {
  return (
    <Page title="Not found">
      <Empty icon="search" title="There is no such page">
        <a href={link('overview')}>Go to the overview</a>
      </Empty>
    </Page>
  );
}
