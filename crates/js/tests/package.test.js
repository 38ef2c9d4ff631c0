// What `npm pack` gives works in a project of its own.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { file } from "./support.js";

const PROGRAM = `
import { Policy, type Player, type Space } from "tolman";

const policy = await Policy.load("policy.tolman");
const space: Space = policy.actionSpace;
const player: Player = policy.player();
const action = player.act<number[]>(new Float32Array([1, 0, 0]));
console.log(space.type, action.length);
// @ts-expect-error
const wrong = () => player.act("text");
// @ts-expect-error
const wrongWithin = () => player.act(["text"]);

interface Arm { angles: Float32Array; length: number }
interface Seen { arm: Arm; arms: Arm[]; action_mask: boolean[] }
interface Command { gear: number; push: number[] }
const command = (seen: Seen): number => player.act<Command>(seen).gear;
const chances = (seen: Seen, arms: [Arm, number]) => [player.probabilities(seen), player.act(arms)];
const alike: ArrayLike<number> = { length: 3, 0: 1, 1: 0, 2: 0 };
player.act(alike);
`;

test("the packed package installs, type-checks and acts", (t) => {
  const cwd = mkdtempSync(join(tmpdir(), "tolman-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  const run = (/** @type {string[]} */ ...[command, ...words]) =>
    execFileSync(command, words, { cwd, encoding: "utf8" }).trim();
  const root = fileURLToPath(file(".."));

  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  writeFileSync(join(cwd, "main.ts"), PROGRAM);
  copyFileSync(file("../examples/pendulum.tolman"), join(cwd, "policy.tolman"));
  // Building again would replace the module under the other tests.
  const tarball = run("npm", "pack", "--silent", "--ignore-scripts", root);
  run("npm", "install", "--offline", "--no-audit", `./${tarball}`);
  run(join(root, "node_modules/.bin/tsc"), "--strict", "--module", "nodenext", "main.ts");
  assert.equal(run("node", "main.js"), "Box 1");
});
