// The rules that turn fetches into nodes. Every replica applies them, in any order, to the same end.
import { addToGroup } from '../base/group.ts';
import type { Client, Fetch, Served } from '../delivery/fetch.ts';
import { machineContent } from '../delivery/machine-content.ts';
import type { TokenBinding } from '../pools/pool-index.ts';
import { hostnameOf } from '../tokens/binding.ts';
import { tokenId } from '../tokens/token.ts';
import { isIgnition } from './events.ts';

export const DAY_MS = 24 * 3_600_000;
/** A fetch with a check-in credential is kept this long, and its credential works as long. */
export const CHECK_IN_RETENTION_MS = 7 * DAY_MS;
/** A node with kernel arguments needs two uses, so a token with no more is meant for one node. */
export const USES_OF_ONE_NODE = 2;
/** The reboot for kernel arguments brings a node back within this time. */
const SECOND_FETCH_WITHIN_MS = 3_600_000;

export function describeFetch(
  binding: TokenBinding,
  { render, revision, templates }: Served,
  { address, userAgent }: Client,
): Fetch {
  const token = binding.kind === 'node' ? binding.token : undefined;
  const machine = binding.kind === 'node' ? binding.machine : undefined;
  const isSoleNode =
    token?.hostname !== undefined || (token?.maxUses ?? Infinity) <= USES_OF_ONE_NODE;
  return {
    pool: binding.pool.name,
    poolUid: binding.pool.uid,
    tokenId: tokenId(binding.digest),
    isSoleNode: isSoleNode || undefined,
    machine: machine?.name,
    hostname: hostnameOf(binding),
    address,
    userAgent,
    digest: render.digest,
    revision,
    content: machine && templates && machineContent(render, templates, machine),
    fetchedAt: Date.now(),
  };
}

export function machineKey(name: string): string {
  return `machine ${name}`;
}

/**
 * Describes the deletion of a machine as a fetch from no pool. It replaces the machine's last fetch
 * on every replica as a newer fetch would, whereas a dropped entry would come back from the store.
 */
export function describeDeletion(machine: string): Fetch {
  const blanks = { pool: '', poolUid: '', tokenId: '', address: '', userAgent: '', digest: '' };
  return { ...blanks, machine, fetchedAt: Date.now() };
}

export function isDeletion({ poolUid }: Fetch): boolean {
  return poolUid === '';
}

/** Of the fetches with one key, only one is kept. */
export function fetchKey({ machine, isSoleNode, tokenId, id, address, userAgent }: Fetch): string {
  if (machine !== undefined) return machineKey(machine);
  if (isSoleNode) return `token ${tokenId}`;
  return id ? `fetch ${id}` : `address ${address} ${tokenId} ${isIgnition(userAgent)}`;
}

/** Says whether `next` takes the place of `known`, which has the same key. */
export function replacesFetch(next: Fetch, known: Fetch): boolean {
  if (next.id === known.id && next.fetchedAt === known.fetchedAt) {
    return (next.bootedAt ?? Infinity) < (known.bootedAt ?? Infinity);
  }
  // An operator's `curl` does not replace what a node did.
  if (isByNode(next) !== isByNode(known)) return isByNode(next);
  const lead = (next.orderedAt ?? next.fetchedAt) - (known.orderedAt ?? known.fetchedAt);
  if (lead !== 0) return lead > 0;
  return (next.id ?? '') > (known.id ?? '');
}

/** Whether the fetch is young enough to be listed among the nodes. */
export function isCurrent({ id, fetchedAt }: Fetch, now: number): boolean {
  return now - fetchedAt < (id ? CHECK_IN_RETENTION_MS : DAY_MS);
}

/**
 * Leaves out the first fetch of each node that fetched again after a reboot for kernel arguments.
 * Nodes that share a token and an address cannot be told apart until they check in, so each
 * check-in accounts for one earlier fetch, and the other fetches count as one node for every two.
 */
export function withoutFirstFetches(fetches: Fetch[]): Fetch[] {
  const groups = new Map<string, Fetch[]>();
  for (const fetch of fetches) {
    if (!fetch.id || fetch.isSoleNode || fetch.machine !== undefined || !isByNode(fetch)) continue;
    addToGroup(groups, `${fetch.tokenId} ${fetch.address}`, fetch);
  }
  const first = new Set([...groups.values()].flatMap(firstFetches));
  return fetches.filter((fetch) => !first.has(fetch));
}

function firstFetches(group: Fetch[]): Fetch[] {
  const first: Fetch[] = [];
  const takeLast = (earlier: Fetch[], second: Fetch): boolean => {
    const last = earlier.at(-1);
    if (!last || second.fetchedAt - last.fetchedAt > SECOND_FETCH_WITHIN_MS) return false;
    first.push(...earlier.splice(-1));
    return true;
  };

  const unanswered: Fetch[] = [];
  for (const fetch of group.sort((a, b) => a.fetchedAt - b.fetchedAt)) {
    if (fetch.bootedAt !== undefined) takeLast(unanswered, fetch);
    else if (fetch.hasKernelArguments) unanswered.push(fetch);
  }
  const unpaired: Fetch[] = [];
  for (const fetch of unanswered) if (!takeLast(unpaired, fetch)) unpaired.push(fetch);
  return first;
}

/** A deletion ranks with a node's own fetches, so that it can replace one. */
function isByNode(fetch: Fetch): boolean {
  return fetch.bootedAt !== undefined || isIgnition(fetch.userAgent) || isDeletion(fetch);
}
