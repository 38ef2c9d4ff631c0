// The policy files that the tests read, and what the native runtime made of them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { Policy } from "tolman";

/** @typedef {{ observation: any, action: any, probabilities?: number[] }} Step */

/** @param {string} path From this folder. */
export const file = (path) => new URL(path, import.meta.url);

/** @param {string} name */
export const loadRecorded = (name) => Policy.load(file(`recorded/${name}.tolman`));

/**
 * Those of `scripts/record_js.py`.
 * @type {Record<string, Step[]>}
 */
export const episodes = JSON.parse(readFileSync(file("recorded/episodes.json"), "utf8"));

/** The folder of the library's golden files. */
export const GOLDEN = "../../tolman/tests/golden";

/**
 * Its policies of one file format, each with an episode.
 * @param {number} version
 */
export function golden(version) {
  const folder = `${GOLDEN}/${version}`;
  const text = readFileSync(file(`${folder}/actions.toml`), "utf8");
  const tables = [...text.matchAll(/^\[(.+)\]\r?\nepisode = (.+)\r?\nactions = (.+)/gm)];
  assert.equal(tables.length, text.match(/^\[/gm)?.length);
  return tables.map(([, name, observations, actions]) => ({
    name: `${name} of format ${version}`,
    url: file(`${folder}/${name}.policy.tolman`),
    observations: /** @type {number[][]} */ (JSON.parse(observations)),
    actions: /** @type {number[][]} */ (JSON.parse(actions)),
  }));
}

/**
 * Asserts that two values have the same form, and numbers that differ only by rounding.
 * @param {any} actual
 * @param {any} expected
 */
export function assertClose(actual, expected) {
  assert.equal(actual?.constructor, expected.constructor);
  if (typeof expected === "number") {
    assert.ok(Math.abs(actual - expected) <= 1e-5, `${actual} is not ${expected}`);
    return;
  }
  assert.deepEqual(Object.keys(actual), Object.keys(expected));
  for (const key of Object.keys(expected)) assertClose(actual[key], expected[key]);
}
