import { call, type CallOptions } from '../../support/http.ts';
import type { ServerProcess } from '../../support/server-process.ts';

export const BOOT_ARGS = ['--boot-addr', '127.0.0.1:0'];
export const BOOT_TEMPLATE = '#!ipxe\nkernel k dev={{.disk}} url={{.userDataUrl}}\nboot\n';
export const TO_DISK = /^#!ipxe\necho [^\n]+\nexit\n$/;

export const macOf = (number: number) => `52:54:00:00:00:${number.toString(16).padStart(2, '0')}`;

export const ask = (server: ServerProcess, path: string, options?: CallOptions) =>
  call(server.bootUrl + path, options);

/** Asks for a machine's user data from one of the loopback addresses. */
export const take = (server: ServerProcess, number: number, localAddress = '127.0.0.1') =>
  ask(server, `/user-data?mac=${macOf(number)}`, { localAddress });

export const tokenIn = ({ json }: Awaited<ReturnType<typeof call>>): string =>
  json.ignition.config.merge[0].httpHeaders[0].value.replace('Bearer ', '');
