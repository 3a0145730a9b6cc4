import { Store } from './store';

const KEY = 'typeorm-outbox.theme';
const system = matchMedia('(prefers-color-scheme: dark)');

function chosen(): string | null {
  try {
    return localStorage.getItem(KEY);
  } catch {
    // The browser forbids storage.
    return null;
  }
}

/** Follows the system, unless the operator has chosen the other theme. */
export const isDark = new Store(chosen() ? chosen() === 'dark' : system.matches);

function apply(dark: boolean): void {
  document.documentElement.style.colorScheme = dark ? 'dark' : 'light';
}

export function toggleTheme(): void {
  isDark.set(!isDark.value);
  try {
    if (isDark.value === system.matches) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, isDark.value ? 'dark' : 'light');
  } catch {
    // The choice then lasts until the page is closed.
  }
}

apply(isDark.value);
isDark.subscribe(apply);
system.addEventListener('change', () => {
  if (!chosen()) isDark.set(system.matches);
});
