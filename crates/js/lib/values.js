// Between JavaScript's nested values and one run of numbers. This checks the form of an observation,
// and the module checks its numbers.

/** @import { Action, Space } from "./types.js" */

/**
 * Writes a value's arrays one after another, and returns where they end.
 * @param {Space} space
 * @param {any} value
 * @param {Float64Array} out
 * @returns {number}
 */
export function flatten(space, value, out, at = 0, path = "observation") {
  switch (space.type) {
    case "Dict": {
      const keys = space.entries.map(([key]) => key);
      if (Object(value) !== value || Array.isArray(value) || ArrayBuffer.isView(value)) {
        throw mismatch(path, value, `an object with the keys ${keys.join(", ")}`);
      }
      const extra = Object.keys(value).find((key) => !keys.includes(key));
      if (extra !== undefined) {
        throw new TypeError(`${path} has the key ${extra}, but the policy's are ${keys.join(", ")}`);
      }
      for (const [key, field] of space.entries) {
        at = flatten(field, value[key], out, at, `${path}.${key}`);
      }
      return at;
    }
    case "Tuple":
      if (!isArray(value) || value.length !== space.items.length) {
        throw mismatch(path, value, `an array of ${space.items.length} fields`);
      }
      return space.items.reduce((at, item, i) => flatten(item, value[i], out, at, `${path}[${i}]`), at);
    default:
      return flattenArray(space.shape, value, out, at, path);
  }
}

/**
 * @param {readonly number[]} shape
 * @param {any} value
 * @param {Float64Array} out
 * @param {number} at
 * @param {string} path
 * @returns {number}
 */
function flattenArray(shape, value, out, at, path) {
  const size = shape.reduce((product, length) => product * length, 1);
  if (size === 1 && isNumber(value)) {
    out[at] = Number(value);
    return at + 1;
  }
  const isNested = shape.length > 1 && isArray(value) && isArray(value[0]);
  if (!isArray(value) || value.length !== (isNested ? shape[0] : size)) {
    const nested = shape.length > 1 ? `, flat or nested as ${shape.join("×")}` : "";
    throw mismatch(path, value, size === 1 ? "a number" : `${size} numbers${nested}`);
  }
  if (isNested) {
    for (let i = 0; i < value.length; i++) {
      at = flattenArray(shape.slice(1), value[i], out, at, `${path}[${i}]`);
    }
    return at;
  }
  if (typeof value[0] === "number" && ArrayBuffer.isView(value)) {
    out.set(/** @type {any} */ (value), at);
    return at + size;
  }
  // `set` would take null for 0, and text for a number.
  for (let i = 0; i < size; i++) {
    if (!isNumber(value[i])) throw mismatch(`${path}[${i}]`, value[i], "a number");
    out[at + i] = Number(value[i]);
  }
  return at + size;
}

/**
 * The value whose arrays lie one after another at the start of `numbers`.
 * @param {Space} space
 * @param {Float64Array} numbers
 * @returns {Action}
 */
export function nest(space, numbers, cursor = { at: 0 }) {
  switch (space.type) {
    case "Dict":
      return Object.fromEntries(space.entries.map(([key, field]) => [key, nest(field, numbers, cursor)]));
    case "Tuple":
      return space.items.map((item) => nest(item, numbers, cursor));
    case "Discrete":
      return numbers[cursor.at++];
    default: {
      const array = [];
      while (array.length < space.low.length) array.push(numbers[cursor.at++]);
      return array;
    }
  }
}

/** @param {unknown} value */
function isNumber(value) {
  return typeof value === "number" || typeof value === "boolean" || typeof value === "bigint";
}

/**
 * Whether it is an array, a typed one or any other `ArrayLike`.
 * @param {any} value
 * @returns {boolean}
 */
function isArray(value) {
  return typeof value === "object" && typeof value?.length === "number";
}

/**
 * The error for a value of the wrong form.
 * @param {string} path
 * @param {any} value
 * @param {string} expected
 */
export function mismatch(path, value, expected) {
  let found = `of type ${typeof value}`;
  if (value === undefined) found = "missing";
  else if (value === null) found = "null";
  else if (isArray(value)) found = `an array of length ${value.length}`;
  return new TypeError(`${path} is ${found}, but must be ${expected}`);
}
