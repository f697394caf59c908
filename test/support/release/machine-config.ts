import { stringify } from 'yaml';

/** What the stand-in controller does before its work, in this order. */
export interface Orders {
  /** Waits until something asks for a page on this port of its pod. */
  holdOnPort?: number;
  sleepSeconds?: number;
  useMebibytes?: number;
  /** Dies with this in its fatal line, after much other output. */
  failWith?: string;
}

export interface MachineConfigOptions extends Orders {
  /** `shouldNotExist`, which spec 3.2 cannot express. No spec can express `inexpressible`. */
  withoutKernelArguments?: string[];
}

/** A pool's `config`, which writes a text to `/etc/motd`. */
export function motdConfig(text: string, options: MachineConfigOptions = {}): string {
  const { withoutKernelArguments: shouldNotExist, ...orders } = options;
  const source = `data:,${encodeURIComponent(text)}`;
  return stringify({
    apiVersion: 'machineconfiguration.openshift.io/v1',
    kind: 'MachineConfig',
    metadata: {
      name: '50-motd',
      labels: { 'machineconfiguration.openshift.io/role': 'worker' },
      annotations: { 'stand-in.test/orders': JSON.stringify(orders) },
    },
    spec: {
      config: {
        ignition: { version: shouldNotExist ? '3.4.0' : '3.2.0' },
        storage: { files: [{ path: '/etc/motd', overwrite: true, contents: { source } }] },
        kernelArguments: shouldNotExist && { shouldNotExist },
      },
    },
  });
}
