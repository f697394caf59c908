const KEY = 'pilotlight-credential';

/** Returns the credential in a link such as `/#token=…`, and removes it from the address bar. */
export function takeFromLink(): string | undefined {
  const credential = new URLSearchParams(location.hash.slice(1)).get('token');
  if (credential === null) return undefined;
  history.replaceState(null, '', location.pathname + location.search);
  return credential;
}

export function recall(): string | undefined {
  return inStorage((storage) => storage.getItem(KEY)) ?? undefined;
}

/** Stores the credential until the tab is closed. */
export function remember(credential: string): void {
  inStorage((storage) => storage.setItem(KEY, credential));
}

export function forget(): void {
  inStorage((storage) => storage.removeItem(KEY));
}

/** A browser may forbid storage. The page then works until it is reloaded. */
function inStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}
