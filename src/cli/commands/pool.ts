import { callApi, type ClientSettings } from '../api/client.ts';
import { print } from '../output.ts';

export async function renderPool(settings: ClientSettings, name: string): Promise<number> {
  await callApi(settings, { method: 'POST', path: ['pools', name, 'render'] });
  print(`Pool ${name} is rendering. "pilotlight status --wait" follows it.`);
  return 0;
}

export async function deletePool(settings: ClientSettings, name: string): Promise<number> {
  await callApi(settings, { method: 'DELETE', path: ['pools', name] });
  print(`Pool ${name} and its tokens are deleted.`);
  return 0;
}
