/**
 * Runs a change of the page, after which the focus is where it was, or else as near as can be. A
 * keyboard focus that was in view stays in view, and clear of the notices.
 */
export function keepingFocus(change: () => void): void {
  const focused = document.activeElement;
  const wasInView = !!focused?.matches(':focus-visible') && isInView(focused);
  const surroundings = [
    focused,
    focused?.closest('.pool')?.querySelector('button'),
    focused?.closest('section'),
    document.querySelector('.headline a'),
  ];
  change();

  // The browser keeps this much room when it scrolls to a focus or to the target of a link.
  const room = document.querySelector('.notices')?.clientHeight ?? 0;
  document.documentElement.style.scrollPaddingTop = `${room + 8}px`;

  if (focused === document.body) return;
  const heir = surroundings.find((element) => element?.isConnected);
  if (!(heir instanceof HTMLElement)) return;
  if (heir !== document.activeElement) heir.focus({ preventScroll: true });
  if (wasInView && !heir.matches('[tabindex]') && !isInView(heir)) {
    heir.scrollIntoView({ block: 'nearest' });
  }
}

function isInView(element: Element): boolean {
  const { top, bottom } = element.getBoundingClientRect();
  const covered = document.querySelector('.notices')?.getBoundingClientRect().bottom ?? 0;
  return top >= covered && bottom <= innerHeight;
}
