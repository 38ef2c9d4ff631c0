// What a browser downloads.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { brotliCompressSync, gzipSync } from "node:zlib";

const lib = join(import.meta.dirname, "../lib");

/** The files of the package that a page loads. */
export const OWN_FILES = readdirSync(lib).filter((name) => !name.endsWith(".ts")).map((name) => join(lib, name));

/** The bytes of some files as they are, and with each compressed. */
export function size(files) {
  const contents = files.map((file) => readFileSync(file));
  const sum = (compress) => contents.reduce((total, bytes) => total + compress(bytes).length, 0);
  return {
    raw: sum((bytes) => bytes),
    gzip: sum((bytes) => gzipSync(bytes, { level: 9 })),
    // Its best level would take minutes on the peer.
    brotli: sum((bytes) => bytes) < 1e6 ? sum(brotliCompressSync) : undefined,
  };
}
