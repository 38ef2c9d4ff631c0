// The forms of observations and actions. These need no WebAssembly.

import assert from "node:assert/strict";
import { test } from "node:test";

import { flatten, nest } from "../lib/values.js";

/** @import { ArraySpace, Space } from "tolman" */

/**
 * @param {number[]} shape
 * @returns {ArraySpace}
 */
function array(...shape) {
  const bounds = Array(shape.reduce((a, b) => a * b, 1)).fill(0);
  return { type: shape.length ? "Box" : "Discrete", dtype: "int64", shape, low: bounds, high: bounds };
}

/** @type {Space} */
const SPACE = {
  type: "Dict",
  entries: [["grid", array(2, 3)], ["pair", { type: "Tuple", items: [array(), array(2)] }]],
};
const VALUE = { grid: [1, 2, 3, 4, 5, 6], pair: [7, [1, 0]] };
const NUMBERS = Float64Array.of(1, 2, 3, 4, 5, 6, 7, 1, 0);

test("every form of a value gives the same numbers", () => {
  for (const value of [
    VALUE,
    { pair: [7n, [true, false]], grid: [[1, 2, 3], Float32Array.of(4, 5, 6)] },
    { grid: Uint8ClampedArray.from(VALUE.grid), pair: [[7], BigInt64Array.of(1n, 0n)] },
    { grid: { length: 2, 0: { length: 3, 0: 1, 1: 2, 2: 3 }, 1: [4, 5, 6] }, pair: VALUE.pair },
  ]) {
    const out = new Float64Array(9).fill(NaN);
    flatten(SPACE, value, out);
    assert.deepEqual(out, NUMBERS);
  }
});

test("a Dict may have the key length", () => {
  const out = new Float64Array(1);
  flatten({ type: "Dict", entries: [["length", array()]] }, { length: 3 }, out);
  assert.equal(out[0], 3);
});

test("numbers nest as their space does", () => {
  assert.deepEqual(nest(SPACE, NUMBERS), VALUE);
});

test("a value of another form is refused with the place and the cause", () => {
  /** @type {[unknown, RegExp][]} */
  const cases = [
    [null, /observation is null, but must be an object with the keys grid, pair/],
    [NUMBERS, /observation is an array of length 9, but must be an object/],
    [{ grid: VALUE.grid }, /observation.pair is missing, but must be an array of 2 fields/],
    [{ ...VALUE, action_mask: [1] }, /has the key action_mask, but the policy's are grid, pair/],
    [{ ...VALUE, grid: new Float32Array(7) }, /grid is an array of length 7, but must be 6 numbers/],
    [{ ...VALUE, grid: [[1, 2], [3, 4], [5, 6]] }, /length 3, .* flat or nested as 2×3/],
    [{ ...VALUE, grid: [[1, 2, 3], [4, 5]] }, /grid\[1\] is an array of length 2/],
    [{ ...VALUE, grid: "123456" }, /grid is of type string/],
    [{ ...VALUE, pair: [7, [1, 0], 8] }, /pair is an array of length 3/],
    [{ ...VALUE, pair: [7, [1, null]] }, /pair\[1\]\[1\] is null, but must be a number/],
    [{ ...VALUE, pair: [7, { length: 2, 0: 1 }] }, /pair\[1\]\[1\] is missing, but must be a number/],
    [{ ...VALUE, pair: ["7", [1, 0]] }, /pair\[0\] is of type string, but must be a number/],
  ];
  for (const [value, message] of cases) {
    assert.throws(() => flatten(SPACE, value, new Float64Array(9)), message);
  }
});
