import { expect, it } from 'vitest';
import type { Overlay } from '../../../src/ignition/overlay/fragment.ts';
import { overlayPayload } from '../../../src/ignition/overlay/merge.ts';
import { bytesOf, gzipped, hashed, ignition, listed, parse, withFiles } from '../configs.ts';

function overlay(base: object | undefined, options: Overlay) {
  const { payload, summary, findings } = overlayPayload(base && bytesOf(base), options);
  return { config: parse(payload), summary, findings, errors: listed(findings) };
}
const hostnameFile = {
  path: '/etc/hostname',
  overwrite: true,
  mode: 420,
  contents: { source: 'data:,node-1.example.test%0A' },
};

it('writes the host name over whatever the pool or the fragment puts there', () => {
  const old = {
    path: '/etc/hostname',
    contents: { ...gzipped('a'), verification: hashed('a') },
    append: [{ source: 'data:,b' }],
  };
  const { config } = overlay(withFiles(old, { path: '/a' }), {
    hostname: 'node-1.example.test',
    config: JSON.stringify(withFiles(old)),
  });
  expect(config).toEqual(withFiles({ path: '/a' }, hostnameFile));
});

it.each(['', 'a b', 'a\nb', '-a', 'a-', 'a..b', 'a_b', 'é', 'a'.repeat(64), `${'a.'.repeat(32)}a`])(
  'refuses the host name %j',
  (hostname) => {
    expect(overlay(undefined, { hostname })).toMatchObject({
      config: undefined,
      errors: ['invalid-hostname'],
    });
  },
);

it('merges a fragment, and sums up the result', () => {
  const fragment = ignition({ kernelArguments: { shouldExist: ['a'] } }, '3.4.0');
  const { config, summary } = overlay(withFiles({ path: '/a' }), {
    config: JSON.stringify(fragment),
  });
  expect(config).toEqual({ ...withFiles({ path: '/a' }), ...fragment });
  expect(summary).toEqual({ spec: '3.4.0', hasKernelArguments: true });
});

it('refuses a fragment that is valid alone and fatal over the payload', () => {
  const config = JSON.stringify(ignition({ storage: { links: [{ path: '/a', target: '/c' }] } }));
  expect(overlay(undefined, { config }).errors).toEqual([]);
  expect(overlay(withFiles({ path: '/a/b' }), { config }).errors).toEqual([
    'path-under-link storage.files[0].path',
  ]);
});

it('refuses a remote replace on either side, which would discard the other', () => {
  const pointer = ignition({
    ignition: { config: { replace: { source: 'https://a.example.test' } } },
  });
  const errors = ['remote-replace ignition.config.replace'];
  expect(overlay(undefined, { config: JSON.stringify(pointer) }).errors).toEqual(errors);
  expect(overlay(pointer, { hostname: 'a' }).errors).toEqual(errors);
});

it('warns about the fragment, and not again about the payload', () => {
  const { findings } = overlay(ignition({ old: 1 }), {
    config: JSON.stringify(ignition({ fresh: 1 })),
  });
  expect(listed(findings, 'warning')).toEqual(['unknown-key fresh']);
});
