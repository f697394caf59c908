// How the controller chooses the OS while the feature gate OSStreams is on.
import { mkdtempSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { log } from './program.js';
import { labelsOf } from './registry-client.js';

/** 4.22 has the gate, but leaves hosted clusters out. */
export function contactsRegistry(gate, version) {
  const [major, minor] = version.split('.').map(Number);
  const isOn = gate.status.featureGates[0].enabled.some(({ name }) => name === 'OSStreams');
  return isOn && (major > 4 || minor === 21 || minor > 22);
}

/** Resolves to the image of the chosen stream. `references` is the manifest image-references. */
export async function chooseOsImage({ spec, references, requested, auths }) {
  // The real one needs a temporary folder for the pull secret and the CAs.
  mkdtempSync(join(tmpdir(), 'syscontext-'));
  // The real one would now try the release image, and only warn if it cannot read that.
  if (!references) log('W', 'error fetching OSImageStreams from a source: no release image');
  const tags = references?.spec.tags.filter(({ name }) => name.startsWith('rhel-coreos')) ?? [];

  const streams = new Map();
  for (const image of new Set([spec.baseOSImage, ...tags.map(({ from }) => from.name)])) {
    try {
      const labels = await labelsOf(image, { auths, trustBundle: spec.trustBundle });
      streams.set(labels['io.openshift.os.streamclass'], image);
    } catch ({ message }) {
      if (message.includes('dial tcp')) warnOfRetry(message);
      const ignored = `error inspecting image for OSImageStream discovery. ${image} image is ignored`;
      const source = `error getting image source for ${image}: error getting image source for //${image}`;
      log('E', `${ignored}. ${source}: ${message}`);
    }
  }

  const names = [...streams.keys()];
  if (names.length === 0) {
    throw new Error('unable to retrieve any OSImageStream from the configured sources');
  }
  const builtIn = spec.version.startsWith('4.') ? 'rhel-9' : 'rhel-10';
  const name = requested ?? (names.length === 1 ? names[0] : builtIn);
  if (streams.has(name)) return streams.get(name);
  throw new Error(
    `could not find the requested ${name} default stream in the list of OSImageStreams`,
  );
}

/** The real one retries a failed connection for a minute, and logs each try in logrus format. */
function warnOfRetry(error) {
  const message = JSON.stringify(`Failed, retrying in 1s ... (1/50). Error: ${error}`);
  writeSync(2, `time="${new Date().toISOString()}" level=warning msg=${message}\n`);
}
