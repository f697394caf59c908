import { PULL_SECRET } from '../inputs/snapshot.ts';

/** A way in which a request to an image registry fails. */
export interface RegistryProblem {
  /** Matches the errors of Go's HTTP client, containerd and the containers/image library. */
  pattern: RegExp;
  /** The problem in plain words. */
  summary: string;
}

export const LOGIN_REFUSED: RegistryProblem = {
  pattern:
    /unauthorized|forbidden|(?<!proxy )authentication required|authorization failed|access (to .* )?(is )?denied|denied:|no basic auth|unable to retrieve auth token/i,
  summary: `the registry refused Secret ${PULL_SECRET}`,
};

/**
 * One error can list several mirrors and the original registry. A host that answered says more than
 * one that a disconnected cluster cannot reach, so those problems come first.
 */
const PROBLEMS: RegistryProblem[] = [
  { pattern: /signed by unknown authority/, summary: 'a certificate is from an unknown CA' },
  { pattern: /x509: /, summary: 'a certificate is not valid' },
  { pattern: /proxy authentication required/i, summary: 'the proxy refused its login' },
  { pattern: /Get URL Forbidden/, summary: 'the proxy refused the request' },
  LOGIN_REFUSED,
  { pattern: /manifest unknown|name unknown/, summary: 'the registry does not have the image' },
  { pattern: /proxyconnect/, summary: 'the proxy cannot be reached' },
  { pattern: /no such host|dial tcp: lookup /, summary: "the registry's name does not resolve" },
  { pattern: /connection refused/, summary: 'the registry refused the connection' },
  {
    pattern: /i\/o timeout|handshake timeout|deadline exceeded|no route to host|is unreachable/,
    summary: 'the registry did not answer',
  },
];

/** The most telling problem in any of `errors`, and the first error that has it. */
export function findRegistryProblem(
  errors: string[],
): { problem: RegistryProblem; error: string } | undefined {
  for (const problem of PROBLEMS) {
    const error = errors.find((text) => shows(text, problem));
    if (error !== undefined) return { problem, error };
  }
  return undefined;
}

export function shows(error: string, { pattern }: RegistryProblem): boolean {
  // An image may be called anything, so names and URLs are left out of the judgement.
  return pattern.test(
    error.replace(/\S+/g, (word) => (word.includes('/') && word !== 'i/o' ? 'URL' : word)),
  );
}
