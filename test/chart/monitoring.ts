import { run } from '../support/child.ts';
import { programPath } from '../support/programs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { render, withOutput } from './helm.ts';

export interface AlertRule {
  alert: string;
  expr: string;
  annotations: { summary: string; runbook_url: string };
}

/** What the Prometheus Operator adds to each series of a replica of the release that is rendered. */
export const TARGET = {
  namespace: 'boot',
  job: 'pilotlight-internal',
  pod: 'one',
  instance: '192.0.2.1:8080',
};

export function seriesName(metric: string, labels: Record<string, string> = {}): string {
  const pairs = Object.entries({ ...TARGET, ...labels }).map(([key, text]) => `${key}="${text}"`);
  return `${metric}{${pairs.join(',')}}`;
}

/** The release with all of its monitoring on. */
export async function renderMonitoring(alerts: object = {}, ...flags: string[]) {
  const on = { enabled: true };
  const monitoring = { serviceMonitor: on, dashboard: on, alerts: { ...on, ...alerts } };
  const objects = await render({ monitoring }, ...flags);
  const ruleFile = objects['PrometheusRule/pilotlight'].spec;
  const [json] = Object.values<string>(objects['ConfigMap/pilotlight-dashboard'].data);
  const rules: AlertRule[] = ruleFile.groups[0].rules;
  return { objects, ruleFile, rules, dashboard: JSON.parse(json) };
}

/** Runs `promtool test rules`, and gives what it printed. */
export async function unitTest(ruleFile: object, tests: object[]): Promise<string> {
  const cwd = writeFiles(scratchDir(), {
    'rules.json': JSON.stringify(ruleFile),
    'tests.json': JSON.stringify({ rule_files: ['rules.json'], tests }),
  });
  const promtool = await programPath('promtool');
  return run([promtool, 'test', 'rules', 'tests.json'], { cwd }).catch(withOutput);
}
