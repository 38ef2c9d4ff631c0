// What players remember, draw and refuse.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertClose, episodes, loadRecorded } from "./support.js";

const [{ observation: nested }] = episodes.nested;

test("players remember apart, also when they outgrow the module's first memory", async () => {
  const policy = await loadRecorded("lstm");
  const first = policy.player();
  for (const { observation, action } of episodes.lstm) {
    for (let i = 0; i < 500; i++) policy.player().act([9, 9, 9, 9, 9]);
    assertClose(first.act(observation), action);
  }
});

test("a seed decides the random actions", async () => {
  const policy = await loadRecorded("tanh");
  const draw = (/** @type {number | bigint} */ seed) => policy.player({ seed }).act([0, 0, 0, 0, 0]);
  assert.deepEqual(draw(7), draw(7n));
  const others = [draw(0), draw(7), draw(2 ** 32 + 7), policy.player().act([0, 0, 0, 0, 0])];
  assert.equal(new Set(others.map(String)).size, others.length);
});

test("random actions follow the probabilities, and obey the mask", async () => {
  const player = (await loadRecorded("nested")).player({ seed: 0 });
  const observation = { ...nested, action_mask: [true, true, true, false, true] };
  const [draws, counts] = [4000, [0, 0, 0, 0, 0]];
  for (let i = 0; i < draws; i++) {
    const [first, second] = /** @type {number[]} */ (player.act(observation));
    counts[first] += 1;
    counts[2 + second] += 1;
  }
  assert.equal(counts[3], 0);
  const probabilities = player.probabilities(observation);
  counts.forEach((count, i) => assert.ok(Math.abs(count / draws - probabilities[i]) < 0.03));
});

test("a refused observation names the cause, and leaves the memory as it was", async () => {
  const player = (await loadRecorded("lstm")).player();
  for (const { observation, action } of episodes.lstm) {
    assert.throws(() => player.act([1, 2, 3]), /length 3, but must be 5 numbers/);
    assert.throws(() => player.act([1, 2, NaN, 4, 5]), /element 2 is NaN/);
    assert.throws(() => player.act([1, 2, 3, 1e39, 5]), /element 3 is 10+, which is not a finite/);
    assert.throws(() => player.probabilities(observation), /its actions are continuous/);
    assertClose(player.act(observation), action);
  }
});

test("numbers that a field cannot hold are refused", async () => {
  const player = (await loadRecorded("nested")).player();
  /** @type {[object, RegExp][]} */
  const cases = [
    [{ camera: Array(240).fill(256) }, /`camera` is 256, which is not a whole number from 0 to 255/],
    [{ camera: Array(240).fill(0.5) }, /`camera` is 0.5/],
    [{ 10: 0.5 }, /`10` is 0.5, which is not a whole number/],
    [{ 'a "key"\n': [0, 2] }, /is 2, which is not 0 or 1/],
    [{ 'a "key"\n': [0, 0.5] }, /is 0.5, which is not 0 or 1/],
    [{ 10: NaN }, /`10` is NaN/],
    [{ 10: 2 }, /`10` is 2, which is not between -1 and 1/],
    [{ 10: -(2 ** 63) }, /`10` is -\d+, which is not between/],
    [{ action_mask: [1, 1, 1, 1, 2] }, /0 \(forbidden\) or 1 \(allowed\)/],
    [{ action_mask: [1, 1, 0, 0, 0] }, /the action mask allows nothing/],
    [{ action_mask: [1, 1, 1, 1, 0.5] }, /is 0.5, which is not 0 or 1/],
  ];
  for (const [change, message] of cases) {
    assert.throws(() => player.act({ ...nested, ...change }), message);
  }
  assertClose(player.act(nested), episodes.nested[0].action);
});

test("options that mean nothing are refused", async () => {
  const policy = await loadRecorded("tanh");
  for (const seed of [-1, 0.5, NaN, 2n ** 64n]) {
    assert.throws(() => policy.player({ seed }), /the seed is .*, but must be a whole number/);
  }
  // @ts-expect-error
  assert.throws(() => policy.player({ seed: "1" }), /the seed is of type string, but must be a whole/);
  // @ts-expect-error
  assert.throws(() => policy.player(7), /only option/);
  // @ts-expect-error
  assert.throws(() => policy.player({ deterministic: false }), /only option/);
});

test("a freed player cannot reach the one that takes its place", async () => {
  const policy = await loadRecorded("lstm");
  const [{ observation, action }] = episodes.lstm;
  const freed = policy.player();
  freed.act(observation);
  freed.free();
  const next = policy.player();
  freed.free();
  assert.throws(() => freed.act(observation), /the player has been freed/);
  assertClose(next.act(observation), action);
});

test("freed players' memory is used again", async (t) => {
  const instantiate = t.mock.method(WebAssembly, "instantiate");
  const policy = await loadRecorded("lstm");
  const { exports } = /** @type {any} */ (await instantiate.mock.calls[0].result);
  policy.player().free();
  const size = exports.memory.buffer.byteLength;
  for (let i = 0; i < 5000; i++) policy.player().free();
  assert.equal(exports.memory.buffer.byteLength, size);
});

test("freeing a policy ends its players, and no other policy's", async () => {
  const [policy, other] = await Promise.all([loadRecorded("tanh"), loadRecorded("tanh")]);
  const [{ observation, action }] = episodes.tanh;
  const player = policy.player();
  player.act(observation);
  policy.free();
  assert.throws(() => player.act(observation), /the policy has been freed/);
  assert.throws(() => policy.player(), /the policy has been freed/);
  player.free();
  assertClose(other.player().act(observation), action);
});
