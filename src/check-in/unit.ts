import { digestOf } from '../base/digest.ts';
import { type Extra, slot } from '../delivery/slots.ts';
import { percentEncode } from '../ignition/syntax/data-url.ts';
import { checkInOf } from '../pools/check-in.ts';
import type { Pool } from '../pools/pool.ts';

const UNIT_NAME = 'pilotlight-check-in.service';
const CURL_CONFIG_PATH = '/etc/pilotlight/check-in.curl';
const CA_PATH = '/etc/pilotlight/ca.crt';
export const CHECK_IN_PATHS = [CURL_CONFIG_PATH, CA_PATH];

/**
 * Nothing waits for a simple service, and `-` makes any exit a success, so the unit neither delays
 * nor fails the boot. It runs once because it renames its config. `ConditionFirstBoot` would miss
 * a node that reboots before it reaches `multi-user.target`, as OpenShift's nodes do.
 */
const UNIT = `[Unit]
Description=Tell Pilotlight that this node came up
ConditionPathExists=${CURL_CONFIG_PATH}
After=multi-user.target

[Service]
Type=simple
ExecStart=-/usr/bin/curl --config ${CURL_CONFIG_PATH}
ExecStopPost=-/usr/bin/mv -f ${CURL_CONFIG_PATH} ${CURL_CONFIG_PATH}.done

[Install]
WantedBy=multi-user.target
`;

/** Every error is retried, since a replica that predates check-in answers 404. */
const CURL_OPTIONS = `request = POST
data = ""
globoff
silent
show-error
fail
max-time = 30
retry = 720
retry-delay = 5
retry-max-time = 3600
retry-connrefused
retry-all-errors
`;

/** Returns a config with every path that check-in writes, against which a node's own is tried. */
export function sampleCheckInConfig(): string {
  return checkInConfig('CA').config;
}

/** Returns what the nodes of a pool must fit besides their own content, if it has check-in. */
export function sampleCheckInFor(pool: Pick<Pool, 'source'>): string | undefined {
  return checkInOf(pool) && sampleCheckInConfig();
}

/** Returns the config that makes a node check in. Its slots are `url` and `credential`. */
export function checkInConfig(ca: string | undefined): Omit<Extra, 'values'> {
  const curlConfig = [
    `url = "${slot('url')}"\n`,
    `header = "Authorization: Bearer ${slot('credential')}"\n`,
    ca ? `cacert = "${CA_PATH}"\n` : '',
    CURL_OPTIONS,
  ].join('');
  const files = [
    file(CURL_CONFIG_PATH, 0o600, curlConfig),
    ...(ca ? [file(CA_PATH, 0o644, ca)] : []),
  ];
  const config = JSON.stringify({
    ignition: { version: '3.0.0' },
    storage: { files },
    systemd: { units: [{ name: UNIT_NAME, enabled: true, contents: UNIT }] },
  });
  return { id: `check-in-${digestOf(config)}`, config };
}

function file(path: string, mode: number, text: string): object {
  const contents = { source: `data:,${percentEncode(text)}`, compression: '' };
  return { path, mode, overwrite: true, contents };
}
