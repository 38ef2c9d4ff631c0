// Getting a file's bytes, in browsers and in Node.

/** @import { Source } from "./types.js" */

/**
 * @param {Source} source
 * @returns {Promise<Uint8Array>}
 */
export async function read(source) {
  if (ArrayBuffer.isView(source)) {
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  }
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  if (typeof source !== "string" && !(source instanceof URL)) {
    throw new TypeError("a file must be given as a URL, a path, an ArrayBuffer or a typed array");
  }
  try {
    return await readAddress(String(source));
  } catch (cause) {
    throw new Error(`cannot read ${source}: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/** @param {string} address */
async function readAddress(address) {
  // Unlike an import, this gives a bundler nothing to resolve.
  const files = globalThis.process?.getBuiltinModule?.("node:fs/promises");
  if (files && !/^(https?|data|blob):/i.test(address)) {
    return files.readFile(address.startsWith("file:") ? new URL(address) : address);
  }
  const response = await fetch(address);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}
