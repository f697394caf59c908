import { describeStoreContract } from '../contract.ts';
import { makeSite } from './site.ts';

describeStoreContract(() => makeSite());
