import { describe, expect, it } from 'vitest';
import { read } from '../docs/pages.ts';
import { findPrograms } from '../support/programs.ts';
import { CHART, helmAlone, HYPERSHIFT_VALUES } from './helm.ts';

async function notes(...flags: string[]) {
  const release = ['pilotlight', CHART, '--namespace=pilotlight', '--dry-run=client'];
  return (await helmAlone('install', ...release, ...flags)).split('\nNOTES:\n')[1];
}

describe.skipIf(!(await findPrograms('helm')))("the chart's notes", () => {
  it("give the README's commands to those who turn on IgnitionPools", async () => {
    const text = await notes('--set=ignitionPools.enabled=true');
    const [rollout, ...commands] = text.match(/(?<=^ {2})\S.*$/gm);
    expect(rollout).toContain('rollout status');
    expect(read('README.md')).toContain(`\n${commands.join('\n')}\n\`\`\``);
  });

  it('suggest no trial pool and no other user data in a hosted control plane', async () => {
    const text = await notes(HYPERSHIFT_VALUES);
    expect(text).toContain('pilotlight status --wait');
    expect(text).not.toMatch(/create secret|pilotlight user-data|ignitionPools/);
  });
});
