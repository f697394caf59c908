import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { findPrograms } from '../support/programs.ts';
import { render } from './helm.ts';
import { renderMonitoring, seriesName, TARGET, unitTest } from './monitoring.ts';

const DAY = 86_400;
const WORKER = { pool: 'worker' };
const OTHER_REPLICA = { pod: 'two', instance: '192.0.2.2:8080' };
const REVOKED = { ...WORKER, outcome: 'refused', reason: 'token-revoked' };

/** `values` has one for each minute, in promtool's notation. */
const series = (metric: string, values: string, labels: Record<string, string> = {}) => ({
  series: seriesName(`ign_server_${metric}`, labels),
  values,
});

interface Case {
  title: string;
  input: ReturnType<typeof series>[];
  /** Minutes at which nothing may fire. */
  quiet: number[];
  /** Then this must fire, and nothing else. */
  fires?: [minute: number, alert: string, labels: object, summary: string];
}

const CASES: Case[] = [
  {
    title: 'a node that waits over five minutes, until it is served',
    input: [series('longest_wait_seconds', '0+60x7 0x5', WORKER)],
    quiet: [5, 8],
    fires: [
      6,
      'PilotlightNodesWaiting',
      { ...WORKER, severity: 'critical' },
      'A node of pool worker has waited over 300 s for its config.',
    ],
  },
  {
    title: 'an overdue node, once for all replicas, until it checks in',
    input: [{}, OTHER_REPLICA].map((replica) =>
      series('nodes_overdue', '0 1x5 0x5', { ...WORKER, ...replica }),
    ),
    quiet: [0, 2, 7],
    fires: [
      3,
      'PilotlightNodesOverdue',
      WORKER,
      'A node of pool worker fetched its config and has not checked in.',
    ],
  },
  {
    title: 'a pool that stays failed, once for all replicas',
    input: [{}, OTHER_REPLICA].map((replica) =>
      series('pool_state', '0 1x9 0x5', { ...WORKER, ...replica, state: 'failed' }),
    ),
    quiet: [0, 5, 11],
    fires: [
      6,
      'PilotlightPoolFailed',
      WORKER,
      'Pool worker has no payload, so its nodes cannot boot.',
    ],
  },
  {
    title: 'a pool that stays stale',
    input: [series('pool_state', '1x20 0x5', { ...WORKER, state: 'stale' })],
    quiet: [14, 21],
    fires: [
      15,
      'PilotlightPoolStale',
      WORKER,
      'Pool worker serves an older payload than its inputs ask for.',
    ],
  },
  {
    title: 'the one replica whose watch stays down',
    input: [
      series('watch_connected', '1 0 0 1 0x9 1'),
      series('watch_connected', '1x15', OTHER_REPLICA),
    ],
    quiet: [2, 8, 14],
    fires: [
      9,
      'PilotlightWatchLost',
      { pod: 'one' },
      'Replica one does not see changes to pools and tokens.',
    ],
  },
  {
    title: 'a certificate near its end, until it is renewed',
    input: [series('certificate_expiry_timestamp_seconds', `${14 * DAY + 570}x20 ${90 * DAY}x5`)],
    quiet: [9, 14, 21],
    fires: [
      15,
      'PilotlightCertificateExpiring',
      {},
      'The serving certificate has less than 14 days left.',
    ],
  },
  ...[
    ['refusals that go on', 'requests_total', '0x14 2+2x5 12x20', REVOKED] as const,
    ['a burst of refusals that begins its series', 'requests_total', '_x18 6x20', REVOKED] as const,
    [
      'nodes that distrust the certificate',
      'tls_handshake_failures_total',
      '0x16 12x20',
      { reason: 'tls-certificate-rejected' },
    ] as const,
  ].map(([title, metric, values, labels]): Case => ({
    title,
    input: [series('leader', '0x40'), series(metric, values, labels)],
    quiet: [15, 35],
    fires: [
      20,
      'PilotlightRefusalsRising',
      { reason: labels.reason },
      `At least 5 requests in 10 minutes ended in ${labels.reason}.`,
    ],
  })),
  {
    title: 'no refusals from before the first scrape',
    input: [series('leader', '1x20'), series('requests_total', '500x20', REVOKED)],
    quiet: [0, 5, 15],
  },
  {
    title: 'no busy, healthy server',
    input: [
      series('leader', '1x30'),
      series('pool_state', '1x30', { ...WORKER, state: 'ready' }),
      series('requests_total', '0+100x30', { ...WORKER, outcome: 'served' }),
      series('requests_total', '0x15 1x15', REVOKED),
      series('tls_handshake_failures_total', '0+100x30', { reason: 'tls-failed' }),
    ],
    quiet: [20, 30],
  },
  {
    title: 'no other release',
    input: [{ namespace: 'other' }, { job: 'other' }].flatMap((other) => [
      series('longest_wait_seconds', '999x30', { ...WORKER, ...other }),
      series('pool_state', '1x30', { ...WORKER, ...other, state: 'failed' }),
      series('pool_state', '1x30', { ...WORKER, ...other, state: 'stale' }),
      series('watch_connected', '0x30', other),
      series('certificate_expiry_timestamp_seconds', '0x30', other),
      series('requests_total', '0+9x30', { ...REVOKED, ...other }),
    ]),
    quiet: [30],
  },
];

describe.skipIf(!(await findPrograms('helm', 'promtool')))("the chart's alerts", () => {
  let rendered: ReturnType<typeof renderMonitoring> | undefined;
  const defaults = () => (rendered ??= renderMonitoring());

  it.each(CASES.map((one) => [one.title, one] as const))('report %s', async (_title, one) => {
    const { input, quiet, fires } = one;
    const { ruleFile, rules } = await defaults();
    const [firesAt, name, labels, summary] = fires ?? [];
    const expected = {
      exp_labels: { namespace: TARGET.namespace, job: TARGET.job, severity: 'warning', ...labels },
      exp_annotations: { summary, runbook_url: `docs/troubleshooting.md#${name?.toLowerCase()}` },
    };
    const checks = [...quiet, firesAt ?? []].flat().flatMap((minute) =>
      rules.map(({ alert }) => ({
        eval_time: `${minute}m`,
        alertname: alert,
        exp_alerts: minute === firesAt && alert === name ? [expected] : [],
      })),
    );
    const test = { interval: '1m', input_series: input, alert_rule_test: checks };
    expect(await unitTest(ruleFile, [test])).toContain('SUCCESS');
  });

  it('are each seen to fire above, and have a section of the troubleshooting page', async () => {
    const names = (await defaults()).rules.map(({ alert }) => alert);
    expect(names).toEqual([...new Set(CASES.flatMap(({ fires }) => fires?.[1] ?? []))]);
    const page = readFileSync(new URL('../../docs/troubleshooting.md', import.meta.url), 'utf8');
    for (const name of names) expect(page).toMatch(new RegExp(`^#+ \`?${name}\`?$`, 'm'));
  });

  it('take their limits and the base of their links from values', async () => {
    const runbookUrl = 'https://wiki.example.test/boot';
    const limits = { waitSeconds: 1_000_000, refusals: 77, certificateDays: 33 };
    const { rules } = await renderMonitoring({ runbookUrl, ...limits });
    expect(rules.map(({ expr }) => expr).join()).toMatch(/> 1000000\n.*< 33 \* 86400.*>= 77/s);
    for (const { alert, annotations } of rules) {
      expect(annotations.runbook_url).toBe(`${runbookUrl}#${alert.toLowerCase()}`);
    }
  });

  it('refuse a limit that would always fire', async () => {
    await expect(render({ monitoring: { alerts: { refusals: 0 } } })).rejects.toThrow('refusals');
  });
});
