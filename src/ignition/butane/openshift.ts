import { ROLE_LABEL } from '../inputs/machine-config.ts';
import { CONFIG, type Config } from '../schema.ts';
import { object, string } from '../shape.ts';
import { locationOf } from '../syntax/source-location.ts';
import type { Tree } from '../syntax/tree.ts';
import type { Context } from './context.ts';
import { encode } from './encode.ts';
import { type Butane, OPENSHIFT_SECTION } from './schema.ts';

const CEX_ARGUMENT = 'rd.luks.key=/etc/luks/cex.key';
const KERNEL_TYPES = ['', 'default', 'realtime'];

/** Of the labels, only the role has a bearing on a payload. */
const MACHINE_CONFIG = object({
  apiVersion: string,
  kind: string,
  metadata: object({ name: string, labels: object({ [ROLE_LABEL]: string }) }),
  spec: object({ config: CONFIG, ...OPENSHIFT_SECTION.fields }),
});

/** Wraps the Ignition config that an `openshift` config translates to in a MachineConfig. */
export function toMachineConfig(butane: Butane, config: Config, context: Context): Tree {
  const { metadata, openshift } = butane;
  checkMetadata(butane, context);
  checkKernel(butane, config, context);
  const machineConfig = {
    apiVersion: 'machineconfiguration.openshift.io/v1',
    kind: 'MachineConfig',
    metadata,
    spec: { ...openshift, config },
  };
  return encode(MACHINE_CONFIG, machineConfig, () => locationOf(butane));
}

function checkMetadata(butane: Butane, { error }: Context): void {
  const { name, labels = {} } = butane.metadata ?? {};
  if (!name) error(locationOf(butane, 'metadata', 'name'), 'required', 'is required');
  if (!(labels as Partial<Record<string, string>>)[ROLE_LABEL]) {
    error(locationOf(butane, 'metadata', 'labels'), 'required', `needs the label ${ROLE_LABEL}`);
  }
}

function checkKernel(butane: Butane, { storage }: Config, { error }: Context): void {
  const { kernelType = '', kernelArguments = [] } = butane.openshift ?? {};
  const at = locationOf(butane, 'openshift');
  if (!KERNEL_TYPES.includes(kernelType)) {
    error(at.at('kernel_type'), 'unknown-kernel-type', 'must be default or realtime');
  }
  const usesCex = storage?.luks?.some(({ name, cex }) => name === 'root' && cex?.enabled);
  if (usesCex && !kernelArguments.includes(CEX_ARGUMENT)) {
    const message = `needs ${CEX_ARGUMENT}, since cex encrypts the root volume`;
    error(at.at('kernel_arguments'), 'cex-argument-missing', message);
  }
}
