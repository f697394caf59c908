// Preloaded into a server, this shifts its clock by the milliseconds in CLOCK_OFFSET, and later by
// those in the file CLOCK_FILE whenever that changes. The monotonic clock is left alone.
import { readFileSync } from 'node:fs';
import { env } from 'node:process';
import { setInterval } from 'node:timers';

const read = () => readFileSync(env.CLOCK_FILE, 'utf8');
let offset = Number(env.CLOCK_OFFSET);
let seen = read();
setInterval(() => {
  const text = read();
  if (text !== seen) offset = Number(text);
  seen = text;
}, 100).unref();

const { now } = Date;
Date.now = () => now() + offset;
globalThis.Date = new Proxy(Date, {
  construct: (target, args, derived) =>
    Reflect.construct(target, args.length > 0 ? args : [Date.now()], derived),
});
