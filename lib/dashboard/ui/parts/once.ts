/**
 * Event handlers that make a button act once for each press. Otherwise the second click of a double click, or a key
 * that is held down, would act again, or would press a button that has replaced this one, as Resume does Pause.
 */
export function once(press: () => void): { onClick(event: MouseEvent): void; onKeyDown(event: KeyboardEvent): void } {
  return {
    onClick(event) {
      event.preventDefault();
      if (event.detail <= 1) press();
    },
    onKeyDown(event) {
      if (event.repeat && event.key === 'Enter') event.preventDefault();
    },
  };
}
