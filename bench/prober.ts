// Prints how many milliseconds each GET takes. It is a process of its own, so that the times are
// the server's and not those of the busy process that plays the nodes.
import { call } from '../test/support/http.ts';

const EVERY_MS = 25;

setInterval(async () => {
  const began = performance.now();
  const { status } = await call(process.argv[2]);
  if (status !== 200) throw new Error(`the probe got ${status}`);
  console.log(`${performance.now() - began}`);
}, EVERY_MS);
