import { spawnSync } from 'node:child_process';
import { beforeAll, describe, expect, it } from 'vitest';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import { newCluster, useApiServer } from '../support/cluster.ts';
import { saying } from '../support/configs.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { findPrograms, programPath } from '../support/programs.ts';
import { nodePoolSecret } from '../support/token-secret.ts';
import { render } from './helm.ts';
import { renderMonitoring, seriesName, TARGET, unitTest } from './monitoring.ts';

type Labels = Record<string, string>;
interface Query {
  expr: string;
  legendFormat?: string;
}

const selects = (wanted: Labels, labels: Labels) =>
  Object.entries(wanted).every(([key, value]) => labels[key] === value);
const matches = (text: string, pattern: RegExp) =>
  [...text.matchAll(pattern)].map((match) => match.slice(1));

describe.skipIf(!(await findPrograms('helm')))("the chart's monitoring", () => {
  it('scrapes the metrics port of one Service, which no NetworkPolicy closes', async () => {
    const { objects } = await renderMonitoring();
    const { selector, endpoints } = objects['ServiceMonitor/pilotlight'].spec;
    const ofKind = (kind: string) => Object.values(objects).filter((one) => one.kind === kind);
    const services = ofKind('Service').filter(({ metadata }) =>
      selects(selector.matchLabels, metadata.labels),
    );
    expect(services.map(({ metadata }) => metadata.name)).toEqual([TARGET.job]);

    const pod = objects['Deployment/pilotlight'].spec.template;
    const [{ args, ports }] = pod.spec.containers;
    const named = (name: string) => (port: { name: string }) => port.name === name;
    const { targetPort } = services[0].spec.ports.find(named(endpoints[0].port));
    expect(args).toContain(`--metrics-addr=0.0.0.0:${ports.find(named(targetPort)).containerPort}`);
    expect(selects(services[0].spec.selector, pod.metadata.labels)).toBe(true);
    const closing = ofKind('NetworkPolicy').filter(({ spec }) =>
      selects(spec.podSelector.matchLabels ?? {}, pod.metadata.labels),
    );
    expect(closing).toEqual([]);
  });

  it.each([
    ['serviceMonitor', 'ServiceMonitor/pilotlight'],
    ['alerts', 'PrometheusRule/pilotlight'],
    ['dashboard', 'ConfigMap/pilotlight-dashboard'],
  ])('turns on %s alone, with labels to find it by', async (part, name) => {
    const objects = await render({ monitoring: { [part]: { enabled: true, labels: { a: 'b' } } } });
    const monitoring = Object.keys(objects).filter((key) => /Monitor|Rule\/|dashboard/.test(key));
    expect(monitoring).toEqual([name]);
    expect(objects[name].metadata.labels).toMatchObject({ a: 'b' });
  });

  it('gives each release a dashboard of its own', async () => {
    const { dashboard } = await renderMonitoring();
    const other = (await renderMonitoring({}, '--namespace=other')).dashboard;
    expect(other.title).toBe('Pilotlight other/pilotlight');
    expect(other.uid).not.toBe(dashboard.uid);
    for (const panel of dashboard.panels) {
      expect(Object.keys(panel.gridPos).sort()).toEqual(['h', 'w', 'x', 'y']);
      expect(panel.datasource.uid).toBe(`\${${dashboard.templating.list[0].name}}`);
    }
  });
});

const programs = await findPrograms('helm', 'promtool', ...API_SERVER_PROGRAMS);

describe.skipIf(!programs)('the metrics of a real replica', () => {
  const api = useApiServer();
  const whenDone = untilSuiteEnds();
  let scrape: string;
  let samples: { metric: string; labels: Labels }[];

  beforeAll(async () => {
    const cluster = await newCluster(api(), undefined, whenDone);
    const secret = nodePoolSecret('worker', saying('hello'));
    secret.metadata.annotations['pilotlight.dev/check-in'] = 'true';
    await cluster.secrets.create(secret);
    const server = await cluster.serve();
    await server.until('worker');
    await server.fetch(await server.token('worker'));
    await server.fetch('not-a-token');
    scrape = await server.metrics();
    samples = matches(scrape, /^(\w+)(\{.*\})? /gm).map(([metric, labels = '']) => ({
      metric,
      labels: { ...TARGET, ...Object.fromEntries(matches(labels, /(\w+)="(.*?)"/g)) },
    }));
  });

  async function dashboardQueries(): Promise<Query[]> {
    const { panels } = (await renderMonitoring()).dashboard;
    return panels.flatMap(({ targets }: { targets: Query[] }) => targets);
  }

  it("pass promtool, apart from HyperShift's names", async () => {
    const { stderr } = spawnSync(await programPath('promtool'), ['check', 'metrics'], {
      input: scrape,
      encoding: 'utf8',
    });
    const faulted = new Set(matches(stderr, /^(\S+)/gm).flat());
    expect([...faulted], stderr).toEqual([
      'ign_server_get_request',
      'ign_server_payload_cache_total',
    ]);
  });

  it('have every name, label and label value that the dashboard and the alerts use', async () => {
    const alerts = (await renderMonitoring()).rules.map(({ expr, annotations }) => ({
      expr,
      legendFormat: annotations.summary,
    }));
    for (const { expr, legendFormat = '' } of [...(await dashboardQueries()), ...alerts]) {
      const selectors = matches(expr, /\b((?:ign_server|process)_\w+)(\{.*?\})?/g);
      expect(selectors, expr).not.toEqual([]);
      const grouping = matches(expr, /\b(?:by|on) \((.*?)\)/g).flatMap(([all]) => all.split(', '));
      const shown = matches(legendFormat, /\{\{ ?(?:\$labels\.)?(\w+)/g).flat();
      expect(grouping, expr).toEqual(expect.arrayContaining(shown));

      const present = selectors.flatMap(([name, matchers = '']) => {
        const wanted = Object.fromEntries(matches(matchers, /(\w+)!?='(.*?)'/g));
        expect(wanted, expr).toMatchObject({ namespace: TARGET.namespace, job: TARGET.job });
        const found = samples.find((one) => one.metric === name && selects(wanted, one.labels));
        expect(found, `${name}${matchers}`).toBeDefined();
        return Object.keys(found?.labels ?? {});
      });
      expect(present, expr).toEqual(expect.arrayContaining(grouping));
    }
  });

  it('give each query of the dashboard something to draw', async () => {
    const input = samples.map(({ metric, labels }) => ({
      series: seriesName(metric, labels),
      values: '1+1x10',
    }));
    const checks = (await dashboardQueries()).map(({ expr }) => ({
      expr: `count(${expr.replaceAll('$__rate_interval', '5m')}) > bool 0`,
      eval_time: '10m',
      exp_samples: [{ labels: '{}', value: 1 }],
    }));
    const test = { interval: '1m', input_series: input, promql_expr_test: checks };
    expect(await unitTest({ groups: [] }, [test])).toContain('SUCCESS');
  });
});
