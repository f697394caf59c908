import { describe, expect, it } from 'vitest';
import { exitError } from '../../../../src/renderers/pod/failures/exit-error.ts';
import { findCause } from '../../../../src/renderers/pod/failures/log-cause.ts';

const IMAGE = `os.example.test/forbidden/ocp-v5.0-art-dev@sha256:${'a1'.repeat(32)}`;
const PING = 'pinging container registry os.example.test: Get "https://os.example.test/v2/"';
const UNKNOWN_CA =
  'tls: failed to verify certificate: x509: certificate signed by unknown authority';
const NO_HOST = 'dial tcp: lookup os.example.test: no such host';
const REFUSED = 'dial tcp 192.0.2.1:443: connect: connection refused';

const line = (level: string, text: string) => `${level}0102 15:04:05.000000 1 a.go:1] ${text}\n`;
const ignored = (cause: string) =>
  line(
    'E',
    `error inspecting image for OSImageStream discovery. ${IMAGE} image is ignored. error getting image source for //${IMAGE}: ${cause}`,
  );
const FATAL = line(
  'F',
  'error running MCC[BOOTSTRAP]: error inspecting available OSImageStreams: unable to retrieve any OSImageStream from the configured sources',
);
const failure = (log: string) =>
  exitError('machine-config-controller', 255, findCause(log, new Map()));

describe('a controller that cannot read an OS image', () => {
  it.each([
    ['a certificate is from an unknown CA', `${PING}: ${UNKNOWN_CA}`],
    ['a certificate is not valid', `${PING}: x509: certificate has expired or is not yet valid`],
    ['the registry refused Secret pull-secret', 'reading manifest: authentication required'],
    [
      'the registry refused Secret pull-secret',
      'unable to retrieve auth token: invalid username/password',
    ],
    ['the registry refused the connection', `${PING}: ${REFUSED}`],
    ["the registry's name does not resolve", `${PING}: ${NO_HOST}`],
    [
      "the registry's name does not resolve",
      `${PING}: dial tcp: lookup a on b:53: dial udp b:53: connect: network is unreachable`,
    ],
    ['the registry did not answer', 'context deadline exceeded'],
    ['the registry did not answer', `${PING}: dial tcp 192.0.2.1:443: i/o timeout`],
    ['the registry does not have the image', 'reading manifest: manifest unknown'],
    ['the proxy refused its login', `${PING}: Proxy Authentication Required`],
    ['the proxy refused the request', `${PING}: Forbidden`],
    ['the proxy cannot be reached', `${PING}: proxyconnect tcp: ${REFUSED}`],
  ])('says that %s (%#), and is retried soon', (summary, cause) => {
    const inspection = line(
      'F',
      `pool master: failed to inspect OS image for stream class: ${cause}`,
    );
    for (const log of [ignored(cause) + FATAL, inspection]) {
      const { code, permanent, message } = failure(log);
      expect({ code, permanent }).toEqual({ code: 'StepFailed', permanent: false });
      expect(message).toContain(`status 255: ${summary}: `);
      expect(message.slice(-cause.length)).toBe(cause);
    }
  });

  it('gives a cause that it has no plain words for, and not the deadline that follows', () => {
    expect(
      failure(ignored('unexpected EOF') + ignored('context deadline exceeded') + FATAL).message,
    ).toMatch(/unexpected EOF$/);
  });

  it("prefers a mirror's problem to that of a registry which is out of reach", () => {
    const cause = `(Mirrors also failed: [a: ${REFUSED}]\n[b: ${UNKNOWN_CA}]): ${NO_HOST}`;
    expect(failure(ignored(cause) + FATAL).message).toContain('unknown CA');
  });

  it('takes the cause from a retry warning, without its time or the address of the pod', () => {
    const logOf = (n: number) => {
      const error = `${PING}: dial tcp: lookup a on b:53: read udp 10.0.0.${n}:4000${n}->b:53: i/o timeout`;
      const message = JSON.stringify(`Failed, retrying in ${n}s ... (${n}/50). Error: ${error}`);
      const retry = `time="2026-01-02T15:04:0${n}Z" level=warning msg=${message}\n`;
      return retry + ignored('context deadline exceeded') + retry + FATAL;
    };
    const { message } = failure(logOf(1));
    expect(message).toMatch(/name does not resolve.*read udp b:53: i\/o timeout$/);
    expect(failure(logOf(2)).message).toBe(message);
  });

  it('names the image whole', () => {
    expect(failure(ignored(`${PING}: ${REFUSED}`) + FATAL).message).toContain(IMAGE);
  });

  it('says the same whatever the order of its errors', () => {
    const [a, b] = [ignored(`a: ${REFUSED}`), ignored(`b: ${REFUSED}`)];
    expect(failure(a + b + FATAL).message).toBe(failure(b + a + FATAL).message);
  });

  it('still blames a config that it rejects afterwards', () => {
    expect(failure(ignored(REFUSED) + line('F', 'kernelType=fast is invalid'))).toMatchObject({
      code: 'InvalidConfig',
      permanent: true,
    });
  });
});
