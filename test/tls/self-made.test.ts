import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { createAuthority, issueServingCertificate } from '../../src/tls/issue.ts';
import { selfMadeCertificate } from '../../src/tls/self-made.ts';
import { captureLog } from '../support/log.ts';
import { DAY_MS, handshake, testController } from './pki.ts';

const MINUTE_MS = 60_000;
const authority = await createAuthority();

beforeEach(() => void vi.useFakeTimers({ toFake: ['Date', 'setInterval', 'clearInterval'] }));
afterEach(() => void vi.useRealTimers());

async function start() {
  const { log, lines } = captureLog();
  const controller = testController();
  const issue = vi.fn(issueServingCertificate);
  const hosts = ['boot.example.test'];
  const certificate = await selfMadeCertificate({
    authority,
    hosts,
    issue,
    log,
    signal: controller.signal,
  });
  const nextChange = () => new Promise<void>((resolve) => certificate.subscribe(resolve));
  return { certificate, issue, lines, controller, nextChange };
}

/** Moves the clock without running a timer, as a suspend or NTP does. */
const jumpDays = (days: number) => vi.setSystemTime(Date.now() + days * DAY_MS);

describe('a self-made certificate', () => {
  it('covers the given hosts and loopback', async () => {
    const { certificate, lines } = await start();
    const hosts = ['boot.example.test', 'localhost', '127.0.0.1', '[::1]', 'other.example.test'];
    expect(hosts.filter((host) => !certificate.covers(host))).toEqual(['other.example.test']);
    expect(await handshake(certificate.pair, certificate.ca)).toBe(certificate.pair.cert);
    expect(lines).toEqual([]);
  });

  it('keeps its certificate for three months, then renews it under the same CA', async () => {
    const { certificate, issue, nextChange } = await start();
    const { pair, expiresAt } = certificate;
    vi.advanceTimersByTime(30 * DAY_MS);
    jumpDays(60);
    vi.advanceTimersByTime(MINUTE_MS);
    expect(issue).toHaveBeenCalledTimes(1);

    jumpDays(10);
    vi.advanceTimersByTime(MINUTE_MS);
    await nextChange();
    expect(certificate.pair.key).not.toBe(pair.key);
    expect(certificate.expiresAt).toBeGreaterThan(expiresAt + 98 * DAY_MS);
    expect(await handshake(certificate.pair, authority.cert)).toBe(certificate.pair.cert);

    vi.advanceTimersByTime(DAY_MS);
    expect(issue).toHaveBeenCalledTimes(2);
  });

  it('recovers within a minute when a clock that began in 1970 is set', async () => {
    const now = Date.now();
    vi.setSystemTime(0);
    const { certificate, nextChange } = await start();
    await expect(handshake(certificate.pair, certificate.ca)).rejects.toThrow(/expired/);

    vi.setSystemTime(now);
    vi.advanceTimersByTime(MINUTE_MS);
    await nextChange();
    expect(await handshake(certificate.pair, certificate.ca)).toBe(certificate.pair.cert);
  });

  it('has a CA that works once the clock is right, if that was made in 1970', async () => {
    const now = Date.now();
    vi.setSystemTime(0);
    const early = await createAuthority();
    vi.setSystemTime(now);
    const pair = await issueServingCertificate(early, [
      'localhost',
      '127.0.0.1',
      'boot.example.test',
    ]);
    expect(await handshake(pair, early.cert)).toBe(pair.cert);
  });

  it('keeps serving and tries again after a renewal that fails or hangs', async () => {
    const { certificate, issue, lines, nextChange } = await start();
    const { pair } = certificate;
    issue
      .mockRejectedValueOnce(new Error('thread died'))
      .mockReturnValueOnce(new Promise(() => {}));
    jumpDays(100);
    await vi.advanceTimersByTimeAsync(2 * MINUTE_MS);
    expect(lines).toMatchObject([{ msg: 'certificate not renewed', reason: 'thread died' }]);
    expect(certificate.pair).toBe(pair);

    vi.advanceTimersByTime(MINUTE_MS);
    await nextChange();
    expect(certificate.pair).not.toBe(pair);
  });

  it('warns when the CA nears its end', async () => {
    jumpDays(19.5 * 365);
    const { lines } = await start();
    expect(lines).toMatchObject([{ msg: 'the self-made CA has expired or soon will' }]);
  });

  it('stops renewing when its signal aborts', async () => {
    const { issue, controller } = await start();
    controller.abort();
    jumpDays(400);
    vi.advanceTimersByTime(MINUTE_MS);
    expect(issue).toHaveBeenCalledTimes(1);
  });
});
