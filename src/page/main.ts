import { CredentialRefused, readSnapshot } from './api.ts';
import { forget, recall, remember, takeFromLink } from './credential.ts';
import { patch } from './dom.ts';
import { bodyOf, type SignedIn, type State, titleOf } from './layout.ts';
import { poll } from './poll.ts';

let state: State = { kind: 'signed-out' };
let session = new AbortController();

function draw(): void {
  document.title = titleOf(state);
  patch(document.body, bodyOf(state));
}

function signIn(credential: string): void {
  session.abort();
  const { signal } = (session = new AbortController());
  const choices = { filter: '', all: false, open: new Map<string, boolean>() };
  const signedIn: SignedIn = (state = { kind: 'signed-in', choices });
  remember(credential);
  draw();

  void poll(async () => {
    try {
      signedIn.snapshot = await readSnapshot(credential, signal);
      signedIn.outage = undefined;
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof CredentialRefused) signOut(error.message);
      else signedIn.outage = (error as Error).message;
    }
    draw();
  }, signal);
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
  state.choices.filter = target.value;
  draw();
});

document.addEventListener('click', ({ target }) => {
  if (state.kind !== 'signed-in' || !(target instanceof HTMLButtonElement)) return;
  const { choices } = state;
  if (target.name === 'sign-out') signOut();
  if (target.name === 'all') choices.all = !choices.all;
  if (target.name === 'pool') choices.open.set(target.value, target.ariaExpanded !== 'true');
  draw();
});

// A link that is pasted into a tab which already shows the page does not load it again.
addEventListener('hashchange', () => {
  const credential = takeFromLink();
  if (credential) signIn(credential);
});

const credential = takeFromLink() ?? recall();
if (credential) signIn(credential);
else signOut();
