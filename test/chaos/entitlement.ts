// What a node may get, judged from what the run wrote and when, and never from a server's word.
import { CHECK_IN_PATHS } from '../../src/check-in/unit.ts';
import { digestOf } from '../../src/base/digest.ts';
import { credentialIn, CURL_CONFIG, UNIT } from '../e2e/check-in/node.ts';
import { ownText } from './configs.ts';
import type { Pool } from './pools.ts';
import type { Interval, Timeline } from './timeline.ts';

/** Where a token leads. Only a machine has an address. */
export interface Placement {
  pool: Pool;
  address?: string;
}

/** A token, and all that decides what its holder is entitled to. */
export interface Identity {
  token: string;
  /** The user data that holds the token, if the real client must start from just that. */
  userData?: string;
  /** The value is undefined while a machine is not in the inventory. */
  placement: Timeline<Placement | undefined>;
  /** A machine's name, or the host name of a node token. */
  hostname?: string;
  /** The version that a canary is trying. While that is undefined, it gets what its pool serves. */
  trial?: Timeline<number | undefined>;
}

export function describeNode({ hostname, placement }: Identity): string {
  return `${hostname ?? 'a node'} of ${placement.latest?.pool.name ?? 'no pool'}`;
}

/** Returns what is wrong with the files that a node fetched within `interval`, if anything is. */
export function findViolation(
  identity: Identity,
  files: Record<string, string | undefined>,
  interval: Interval,
): string | undefined {
  const motd = files['/etc/motd'] ?? 'nothing';
  const [heading] = motd.split('\n', 1);
  const [poolName, number] = heading.split(' ');
  const version = Number(number);

  const placements = identity.placement
    .during(interval)
    .filter((placement): placement is Placement => placement?.pool.name === poolName);
  if (placements.length === 0) return `is not in the pool of its payload, ${heading}`;
  const { pool } = placements[0];
  if (pool.versions[version] !== motd) return `got a broken or altered ${heading}`;

  const dueVersions = (identity.trial?.during(interval) ?? [undefined]).flatMap(
    (tried) => tried ?? pool.serving.during(interval),
  );
  if (!dueVersions.includes(version)) {
    return `got ${heading} in place of version ${dueVersions.join(' or ')}`;
  }

  const { hostname, token } = identity;
  const ownTexts = placements.map(
    ({ address }) => hostname && address && ownText(poolName, version, hostname, address),
  );
  if (!ownTexts.includes(files['/etc/own'])) {
    return `got the template result "${files['/etc/own']}" with ${heading}`;
  }
  if (files['/etc/hostname']?.trim() !== hostname) {
    return `got the host name ${files['/etc/hostname']?.trim()}`;
  }
  const dueTokenId = pool.settings.checkIn && digestOf(token).slice(0, 12);
  const tokenId = checkInTokenId(files[CURL_CONFIG]);
  if (tokenId !== dueTokenId) return `got the check-in of token ${tokenId}`;
  return findWrongPath(pool, Object.keys(files));
}

/** Looks for a file that the run gave no cause for, and for a missing part of the check-in. */
function findWrongPath({ remote, settings }: Pool, paths: string[]): string | undefined {
  // A render pod adds the files of its release.
  if (remote) return undefined;
  const required = settings.checkIn ? [...CHECK_IN_PATHS, UNIT] : [];
  const allowed = ['/etc/motd', '/etc/own', '/etc/hostname', ...required];
  const extra = paths.find((path) => !allowed.includes(path));
  if (extra) return `also got ${extra}`;
  const missing = required.find((path) => !paths.includes(path));
  return missing && `did not get ${missing}`;
}

/** A check-in credential begins with a description of its fetch, which names the token. */
function checkInTokenId(curlConfig: string | undefined): string | undefined {
  if (curlConfig === undefined) return undefined;
  const [claim] = credentialIn(curlConfig).split('.');
  return /"tokenId":"(\w+)"/.exec(Buffer.from(claim, 'base64url').toString())?.[1] ?? 'unreadable';
}
