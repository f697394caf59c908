import { defineConfig } from 'vitest/config';
import base, { limits } from '../vitest.config.ts';

export default defineConfig({
  root: base.root,
  test: { ...limits, globalSetup: base.test?.globalSetup, include: ['test/vm/*.vm.ts'] },
});
