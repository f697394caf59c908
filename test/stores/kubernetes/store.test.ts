import { describe } from 'vitest';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { useApiServer } from '../../support/cluster.ts';
import { ignoreStatus } from '../../support/kube-admin.ts';
import { findPrograms } from '../../support/programs.ts';
import { nodePoolSecret, secretPatch } from '../../support/token-secret.ts';
import { describeStoreContract } from '../contract.ts';
import { newNamespace } from './namespace.ts';

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('the Kubernetes store', () => {
  const api = useApiServer();

  describeStoreContract(async () => {
    const { secrets, open, lines } = await newNamespace(api());
    return {
      open: () => open(),
      async putPool(name, config) {
        const edited = await secrets.patch(name, secretPatch({ config })).catch(ignoreStatus(404));
        if (!edited) await secrets.create(nodePoolSecret(name, config));
      },
      removePool: (name) => secrets.delete(name),
      async putUnknownRecord(kind, key, text) {
        const name = `pilotlight-${kind}-${key}`;
        await secrets.create({
          metadata: {
            name,
            labels: { 'app.kubernetes.io/managed-by': 'pilotlight', 'pilotlight.dev/kind': kind },
            annotations: { 'pilotlight.dev/format': '1' },
          },
          stringData: { 'pilotlight.json': text, part: text },
        });
        return () => secrets.get(name);
      },
      lines,
    };
  });
});
