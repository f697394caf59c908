import { join } from 'node:path';
import { createAuthority, issueServingCertificate } from '../../src/tls/issue.ts';
import type { WhenDone } from '../support/lifetime.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { INVENTORY_HEADER } from './fleet.ts';
import type { Profile } from './profile.ts';
import type { Random } from './random.ts';
import type { Replica } from './replica.ts';
import type { Run } from './run.ts';
import type { Team } from './teams.ts';

/** The keys of `pool.yaml` that the run uses. */
export interface PoolSettings {
  checkIn?: true;
  publish?: 'manual' | 'booted';
}

/** How many distinct payloads, and how many distinct blobs, the run has given cause to store. */
export interface Written {
  payloads: number;
  blobs: number;
}

/** One version of a pool's config. */
export interface Edit {
  pool: string;
  /** What a node must find in `/etc/motd`. */
  motd: string;
  /** Whether something outside the server renders it: a pod, or the server at a URL. */
  remote: boolean;
  template?: string;
  settings: PoolSettings;
  broken?: boolean;
  /** The render pauses halfway, until `release` is called. */
  held?: boolean;
}

/** Injects a fault, and resolves to whether it took effect. If not, it is tried again. */
export type Fault = (run: Run, random: Random) => Promise<boolean>;

/** Faults by lane and name. Lanes run concurrently, and each runs one fault at a time. */
export type Lanes = Record<string, Record<string, Fault>>;

/** Servers on one kind of store. */
export interface Target {
  store: 'Kubernetes' | 'Directory';
  description: string;
  replicas: Replica[];
  credentials: Credentials;
  /** The path of the inventory file, which all replicas follow. */
  inventory: string;
  /** The namespaces with IgnitionPools. A directory has none. */
  teams: Team[];
  /** The faults that only this store has. */
  lanes: Lanes;
  /** Creates or changes a pool. */
  write(edit: Edit): Promise<void>;
  token(pool: string): Promise<string>;
  /** Lists stored objects that should not exist. */
  leaks(written: Written): Promise<string[]>;
  /** Stores objects that should not exist, and resolves to what `leaks` must call them. */
  addLeaks(): Promise<string[]>;
  /** Absent if nothing can be rendered remotely. */
  heldRenders?: HeldRenders;
}

export interface HeldRenders {
  any(): Promise<boolean>;
  /** Resolves to whether there was one to kill. */
  kill(): Promise<boolean>;
  release(): Promise<void>;
}

/** What every part of one run shares. */
export interface RunContext {
  profile: Profile;
  deadline: AbortSignal;
  whenDone: WhenDone;
}

export function newContext(profile: Profile, whenDone: WhenDone): RunContext {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), profile.deadlineMs);
  whenDone(() => (clearTimeout(timer), deadline.abort()));
  return { profile, deadline: deadline.signal, whenDone };
}

/** Makes an inventory with no machines, and returns its path. */
export function newInventory(whenDone: WhenDone): string {
  const dir = writeFiles(scratchDir(whenDone), { 'machines.csv': INVENTORY_HEADER });
  return join(dir, 'machines.csv');
}

export type Credentials = Awaited<ReturnType<typeof newCredentials>>;

/** The files that all replicas read: an admin token, and a certificate under a CA that stays. */
export async function newCredentials(whenDone: WhenDone) {
  const authority = await createAuthority();
  const adminToken = 'an-admin-token-for-the-chaos-run-alone';
  const dir = writeFiles(scratchDir(whenDone), { ca: authority.cert, 'admin-token': adminToken });

  /** Writes the two files one after the other, so a server may read a pair that does not match. */
  async function renew() {
    const { cert, key } = await issueServingCertificate(authority, ['127.0.0.1']);
    writeFiles(dir, { key, cert });
    return cert;
  }

  await renew();
  const flags = ['cert', 'key', 'ca', 'admin-token'].map((it) => `--${it}-file=${join(dir, it)}`);
  return { ca: authority.cert, adminToken, flags, renew };
}
