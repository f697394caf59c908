import { PilotlightError } from '../base/errors.ts';

const MIN_STEP_TIMEOUT_MS = 1000;

export function storeTimedOut(): never {
  throw new PilotlightError('Unavailable', 'the store did not answer in time');
}

/** Settles as `work` does, or as `onTimeout` does if the deadline comes first. */
export function withDeadline<T, Late>(
  deadline: number,
  work: Promise<T>,
  onTimeout: () => Late,
): Promise<T | Late> {
  let timer: NodeJS.Timeout;
  const timeout = new Promise((resolve) => {
    timer = setTimeout(resolve, Math.max(deadline - performance.now(), MIN_STEP_TIMEOUT_MS));
  });
  return Promise.race([work, timeout.then(onTimeout)]).finally(() => clearTimeout(timer));
}
