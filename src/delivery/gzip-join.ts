import { promisify } from 'node:util';
import { constants, crc32, deflateRaw } from 'node:zlib';

const deflate = promisify(deflateRaw);

/** The header of RFC 1952, with no name and no time. */
const HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255]);
const MAX_STORED_BYTES = 0xffff;
const CRC_POLYNOMIAL = 0xedb88320;

/** Deflate blocks that refer to nothing before them, and that more blocks can follow. */
export interface Deflated {
  bytes: Buffer;
  /** The length and the CRC-32 of the data. */
  length: number;
  crc: number;
  /** Multiplying a CRC by this gives its share in the CRC that also covers this data. */
  crcShift: number;
}

export async function deflatePiece(data: Buffer): Promise<Deflated> {
  const bytes = await deflate(data, { finishFlush: constants.Z_SYNC_FLUSH });
  const zeros = Buffer.alloc(data.length);
  // The top bit is the polynomial 1. zlib inverts a CRC before and after, which is undone here.
  const crcShift = ~crc32(zeros, ~0x80000000 >>> 0);
  return { bytes, length: data.length, crc: crc32(data), crcShift };
}

/**
 * Makes one gzip member without compressing or reading the deflated pieces. Plain pieces go in
 * uncompressed. Several members would be simpler, but some HTTP clients read only the first.
 */
export function joinGzip(pieces: (Deflated | Buffer)[]): Buffer[] {
  const chunks: Buffer[] = [];
  let pending: Buffer[] = [HEADER];
  let [crc, length] = [0, 0];
  for (const piece of pieces) {
    length += piece.length;
    if (Buffer.isBuffer(piece)) {
      for (let at = 0; at < piece.length; at += MAX_STORED_BYTES) {
        const data = piece.subarray(at, at + MAX_STORED_BYTES);
        crc = crc32(data, crc);
        pending.push(storedBlockHeader(data.length, false), data);
      }
    } else {
      crc = (multiply(crc, piece.crcShift) ^ piece.crc) >>> 0;
      if (pending.length > 0) chunks.push(Buffer.concat(pending));
      chunks.push(piece.bytes);
      pending = [];
    }
  }
  const trailer = Buffer.allocUnsafe(8);
  trailer.writeUInt32LE(crc, 0);
  trailer.writeUInt32LE(length, 4);
  return [...chunks, Buffer.concat([...pending, storedBlockHeader(0, true), trailer])];
}

function storedBlockHeader(length: number, isLast: boolean): Buffer {
  return Buffer.from([Number(isLast), length, length >> 8, ~length, ~length >> 8]);
}

/** Multiplies two polynomials modulo that of CRC-32. The top bit is the lowest power. */
function multiply(a: number, b: number): number {
  let product = 0;
  for (let bits = a | 0, term = b | 0; bits !== 0; bits <<= 1) {
    if (bits < 0) product ^= term;
    term = (term >>> 1) ^ (term & 1 ? CRC_POLYNOMIAL : 0);
  }
  return product;
}
