// The built module is small, and its kernels are vector code.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import wabt from "wabt";

import { OWN_FILES, size } from "./size.js";

const bytes = readFileSync(new URL("../lib/tolman.wasm", import.meta.url));
const functions = (await wabt()).readWasm(bytes, {}).toText({}).split("\n  (func ");

test("the runtime stays under 150 kB with Brotli", () => {
  const { brotli } = size(OWN_FILES);
  assert.ok(brotli < 150_000, `${brotli} bytes`);
});

// The module has no names, so these know a kernel by what it computes.
test("a matrix product sums a whole tile in vectors", () => {
  const loops = functions.flatMap((text) => text.split(/\bloop\b/));
  const isTile = (text) =>
    /load32_splat|f32x4\.splat/.test(text) && text.match(/f32x4\.mul\s+(local\.get \d+\s+)?f32x4\.add/g)?.length >= 24;
  assert.ok(loops.some((text) => isTile(text) && !/f32x4\.div/.test(text)));
});

test("tanh is computed in vectors", () => {
  // It holds its squares at 81.
  const limit = `v128.const i32x4${" 0x42a20000".repeat(4)}`;
  assert.ok(functions.some((text) => text.includes(limit) && text.includes("f32x4.div")));
});
