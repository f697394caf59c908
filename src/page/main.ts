import { Api, CredentialRefused } from './api.ts';
import { clearFilters, newChoices, openNewFailures, press, setFilter } from './choices.ts';
import { forget, recall, remember, takeFromLink } from './credential.ts';
import { patch } from './dom.ts';
import { keepingFocus } from './focus.ts';
import { bodyOf, type SignedIn, type State, titleOf } from './layout.ts';
import { Lookups } from './lookups.ts';
import { poll } from './poll.ts';

/** After this long without an answer the page says so, though it waits on. */
const PATIENCE_MS = 3000;

let state: State = { kind: 'signed-out' };
let session = new AbortController();

function draw(): void {
  if (state.kind === 'signed-in') {
    const row = document.activeElement?.closest('.pool');
    state.choices.focusedPool = row?.getAttribute('data-key') ?? undefined;
  }
  document.title = titleOf(state);
  keepingFocus(() => patch(document.body, bodyOf(state)));
}

function signIn(credential: string): void {
  session.abort();
  const { signal } = (session = new AbortController());
  const api = new Api(credential, signal);
  const lookups = new Lookups(api, draw);
  const signedIn: SignedIn = (state = { kind: 'signed-in', choices: newChoices(), lookups });
  remember(credential);
  draw();
  void poll(() => refresh(signedIn, api, signal), signal);
}

async function refresh(signedIn: SignedIn, api: Api, signal: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  function awaitAnswer(): void {
    clearTimeout(timer);
    timer = setTimeout(() => {
      signedIn.outage ??= 'The server is not answering';
      draw();
    }, PATIENCE_MS);
  }

  try {
    awaitAnswer();
    const snapshot = await api.snapshot(awaitAnswer);
    if (signedIn.snapshot)
      openNewFailures(signedIn.choices, signedIn.snapshot.pools, snapshot.pools);
    signedIn.snapshot = snapshot;
    signedIn.outage = undefined;
    signedIn.lookups.prune();
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof CredentialRefused) signOut(error.message);
    else signedIn.outage = (error as Error).message;
  } finally {
    clearTimeout(timer);
  }
  draw();
}

function signOut(refusal?: string): void {
  session.abort();
  state = { kind: 'signed-out', refusal };
  forget();
  draw();
  document.querySelector('input')?.focus();
}

document.addEventListener('submit', (event) => {
  event.preventDefault();
  signIn(document.querySelector('input')?.value.trim() ?? '');
});

document.addEventListener('input', ({ target }) => {
  if (state.kind !== 'signed-in' || !(target instanceof HTMLInputElement)) return;
  setFilter(state.choices, target);
  draw();
});

document.addEventListener('click', ({ target }) => {
  const control = target instanceof Element && target.closest('button, a');
  if (state.kind !== 'signed-in' || !control) return;
  // A filter could hide what a link of the headline leads to.
  if (!(control instanceof HTMLButtonElement)) clearFilters(state.choices);
  else if (control.name === 'sign-out') signOut();
  else press(state.choices, control);
  draw();
});

// Ages keep counting while no refresh succeeds.
setInterval(() => {
  if (state.kind === 'signed-in' && state.outage && !document.hidden) draw();
}, 1000);

// A link that is pasted into a tab which already shows the page does not load it again.
addEventListener('hashchange', () => {
  const credential = takeFromLink();
  if (credential) signIn(credential);
});

const credential = takeFromLink() ?? recall();
if (credential) signIn(credential);
else signOut();
