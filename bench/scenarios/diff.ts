import { gzipSync } from 'node:zlib';
import { diffRevisions } from '../../src/diff/revisions.ts';
import { runCli } from '../../test/support/cli.ts';
import { filesIn } from '../../test/support/configs.ts';
import { templateOf } from '../../test/support/machines.ts';
import type { Fixture } from '../fixture.ts';
import { quantile } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const RUNS = 3;
const MACHINES = 1000;
const PATH = '/etc/bench/file-0';

/** Compares two payloads of a worker's size that differ by one word in a gzipped file. */
export async function diff(fixture: Fixture): Promise<void> {
  const [from, to] = [payloadSaying('before'), payloadSaying('after')];
  fixture.write('old/a.ign', from);
  fixture.write('new/a.ign', to);
  figure('Payload', to.length / 1000, 'KB');

  const seconds: number[] = [];
  for (let run = 0; run < RUNS; run++) {
    const began = performance.now();
    const { stdout } = await runCli(['diff', '--local', 'old', 'new'], { cwd: fixture.dir });
    seconds.push((performance.now() - began) / 1000);
    const changed = stdout.split('\n').filter((line) => /^([-+]|changed)/.test(line));
    if (changed.join() !== `changed file ${PATH},-word = before,+word = after`) {
      throw new Error(`the diff is wrong:\n${stdout}`);
    }
  }
  atMost(1, 'diff --local, from start to exit', quantile(seconds), 's');

  const templates = [{ name: 'a.bu.tpl', bytes: Buffer.from(templateOf('{{.name}}')) }];
  for (const count of [0, MACHINES]) {
    const machines = Array.from({ length: count }, (_, number) => {
      const name = `w-${number}`;
      return { name, pool: 'worker', variables: { name } };
    });
    const began = process.cpuUsage();
    const { affected } = diffRevisions(
      { payload: from, templates, machines },
      { payload: to, templates, machines },
      'masked',
    );
    const { user, system } = process.cpuUsage(began);
    if (affected.length !== count) throw new Error('some machines are not affected');
    figure(`CPU for the comparison, ${count} machines`, (user + system) / 1000, 'ms');
  }
}

function payloadSaying(word: string): Buffer {
  const payload = workerPayload();
  const config = JSON.parse(payload.toString());
  const text = filesIn(payload)[PATH].replace('\n', `\nword = ${word}\n`);
  const source = `data:;base64,${gzipSync(text).toString('base64')}`;
  config.storage.files[0].contents = { source, compression: 'gzip' };
  return Buffer.from(JSON.stringify(config));
}
