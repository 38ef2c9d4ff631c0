// Where policies come from, and what they say of themselves.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { Policy } from "tolman";

import { file, GOLDEN, loadRecorded } from "./support.js";

const url = file("../examples/pendulum.tolman");
const bytes = new Uint8Array(readFileSync(url));

test("a policy loads from a path, a URL or bytes", async () => {
  const within = new Uint8Array([0, ...bytes, 0]).subarray(1, -1);
  const data = `data:;base64,${Buffer.from(bytes).toString("base64")}`;
  for (const source of [url, url.href, fileURLToPath(url), data, bytes.buffer, within]) {
    const { algo, steps } = (await Policy.load(source)).origin;
    assert.deepEqual([algo, steps], ["ppo", 102_400]);
  }
});

test("every golden checkpoint loads as its policy", async () => {
  const names = readdirSync(file(`${GOLDEN}/2`)).filter((name) => name.includes(".checkpoint."));
  assert.ok(names.length > 0);
  const load = (/** @type {string} */ name) => Policy.load(file(`${GOLDEN}/2/${name}`));
  for (const name of names) {
    const [checkpoint, policy] = [await load(name), await load(name.replace("checkpoint", "policy"))];
    assert.deepEqual(checkpoint.observationSpace, policy.observationSpace);
  }
});

test("the module may come from elsewhere", async () => {
  const wasm = readFileSync(file("../lib/tolman.wasm"));
  assert.equal((await Policy.load(url, { wasm })).origin.algo, "ppo");
  await assert.rejects(Policy.load(url, { wasm: "absent.wasm" }), /cannot read absent.wasm/);
});

test("spaces have their shapes, bounds and keys", async () => {
  assert.deepEqual((await loadRecorded("tanh")).observationSpace, {
    type: "Box",
    dtype: "float32",
    shape: [5],
    low: Array(5).fill(-Infinity),
    high: Array(5).fill(Infinity),
  });
  const move = { type: "Box", dtype: "float32", shape: [2], low: [-9, -9], high: [9, 9] };
  const use = { type: "Discrete", dtype: "int64", shape: [], low: [1], high: [3] };
  assert.deepEqual((await loadRecorded("commands")).actionSpace, {
    type: "Dict",
    entries: [["move", move], ["use", { type: "Tuple", items: [use] }]],
  });
});

test("what is no policy is refused with the cause", async () => {
  await assert.rejects(Policy.load("absent.tolman"), /cannot read absent.tolman: ENOENT/);
  await assert.rejects(Policy.load(new Uint8Array()), /not a Tolman file/);
  await assert.rejects(Policy.load(file("../package.json")), /not a Tolman file/);
  const buffer = file(`${GOLDEN}/2/a2c.buffer.tolman`);
  await assert.rejects(Policy.load(buffer), /but a policy or checkpoint file is needed/);
  // @ts-expect-error
  await assert.rejects(Policy.load([1, 2]), /must be given as a URL/);
});

test("a file that is cut short or altered anywhere is refused", async () => {
  const cause = /is damaged|not a Tolman file|has format version/;
  for (let at = 0; at < bytes.length; at += 1 + (at >> 4)) {
    await assert.rejects(Policy.load(bytes.subarray(0, at)), cause);
    await assert.rejects(Policy.load(bytes.map((byte, i) => (i === at ? ~byte : byte))), cause);
  }
});
