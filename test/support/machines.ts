import { filesIn } from './configs.ts';
import type { ServerProcess } from './server-process.ts';

/** A Butane template that writes `text`, which is on its line 6, to /etc/own. */
export const templateOf = (text: string) => `variant: fcos
version: 1.3.0
storage:
  files:
    - path: /etc/own
      contents: { inline: "${text}" }
`;

export const listMachines = async (server: ServerProcess) =>
  (await server.api('GET /machines')).json;

/** The files that a token gets, or else the status and the reason. */
export async function got(server: ServerProcess, token: string) {
  const { status, headers, text } = await server.fetch(token);
  return status === 200 ? filesIn(text) : `${status} ${headers['pilotlight-reason']}`;
}
