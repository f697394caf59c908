// Butane is described by what it adds to Ignition. Fields keep Ignition's camel case here, and are
// written in snake case. `since` names the Ignition spec of the first Butane spec with the field.
import { CONFIG, RESOURCE } from '../schema.ts';
import { boolean, integer, list, mode, object, since, string } from '../shape.ts';
import type { ListShape, ObjectShape, Shape, Value } from '../shape.ts';
import type { Spec } from '../spec.ts';
import type { Variant } from './specs.ts';

type Extended<S extends ObjectShape, F> = {
  kind: 'object';
  fields: Omit<S['fields'], keyof F> & F;
};

function extend<S extends ObjectShape, F extends Record<string, Shape>>(shape: S, fields: F) {
  return { ...shape, fields: { ...shape.fields, ...fields } } as Extended<S, F>;
}

function extendItems<S extends ObjectShape, F extends Record<string, Shape>>(
  shape: ListShape<S>,
  fields: F,
): ListShape<Extended<S, F>> {
  return { ...shape, item: extend(shape.item, fields) };
}

const { ignition, passwd, storage, systemd } = CONFIG.fields;
const { files, filesystems, luks } = storage.fields;
const { units } = systemd.fields;
const { clevis, cex, discard } = luks.item.fields;

const local = since('3.1.0', string);
const resource = extend(RESOURCE, { inline: string, local });
const reference = extend(ignition.fields.config.fields.replace, { inline: local, local });
const contentsLocal = since('3.4.0', string);

const tree = object({
  local: string,
  path: string,
  user: since('3.6.0', files.item.fields.user),
  group: since('3.6.0', files.item.fields.group),
  fileMode: since('3.6.0', mode),
  dirMode: since('3.6.0', mode),
});

const COMMON = extend(CONFIG, {
  variant: string,
  version: string,
  ignition: object({
    config: object({ merge: list(reference), replace: reference }),
    proxy: ignition.fields.proxy,
    security: object({ tls: object({ certificateAuthorities: list(reference) }) }),
    timeouts: ignition.fields.timeouts,
  }),
  passwd: extend(passwd, {
    users: extendItems(passwd.fields.users, {
      sshAuthorizedKeysLocal: since('3.4.0', list(string)),
    }),
  }),
  storage: extend(storage, {
    files: extendItems(files, { contents: resource, append: list(resource) }),
    filesystems: extendItems(filesystems, { withMountUnit: since('3.1.0', boolean) }),
    luks: extendItems(luks, { keyFile: resource }),
    trees: since('3.1.0', list(tree)),
  }),
  systemd: object({
    units: extendItems(units, {
      contentsLocal,
      dropins: extendItems(units.item.fields.dropins, { contentsLocal }),
    }),
  }),
});

export const BOOT_DEVICE = object({
  layout: string,
  luks: object({
    cex,
    device: since('3.5.0', string),
    discard,
    tang: clevis.fields.tang,
    threshold: integer,
    tpm2: boolean,
  }),
  mirror: object({ devices: list(string) }),
});

const FCOS = extend(COMMON, {
  bootDevice: BOOT_DEVICE,
  grub: since('3.4.0', object({ users: list(object({ name: string, passwordHash: string })) })),
});

/** An object whose keys are the user's own. */
export const LABELS = object({});

export const OPENSHIFT_SECTION = object({
  kernelArguments: list(string),
  extensions: list(string),
  fips: boolean,
  kernelType: string,
});

const OPENSHIFT = extend(FCOS, {
  metadata: object({ name: string, labels: LABELS }),
  openshift: OPENSHIFT_SECTION,
});

export const SCHEMAS: Record<Variant, ObjectShape> = {
  fcos: FCOS,
  flatcar: COMMON,
  openshift: OPENSHIFT,
  r4e: COMMON,
  fiot: COMMON,
};

/** A decoded Butane config of any variant. Without its sugar, it is an Ignition config. */
export type Butane = Value<typeof OPENSHIFT> & { ignition: { version: Spec } };
export type ButaneResource = Value<typeof resource>;
export type ButaneTree = Value<typeof tree>;
export type BootDevice = Value<typeof BOOT_DEVICE>;

/** Gives the key that Butane has for a field: `size_mib` for `sizeMiB`. */
export function butaneKey(field: string): string {
  return field.replace(/MiB|[A-Z]/g, (word) => `_${word.toLowerCase()}`);
}
