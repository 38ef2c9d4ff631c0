// The example page, as a visitor uses it.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { start } from "./chromium.js";

const chromium = await start();
after(chromium.stop);

async function visit(t, prepare) {
  const page = await chromium.newPage({ hasTouch: true });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  t.after(() => page.close());
  await prepare?.(page);
  await page.goto("/examples/index.html");
  return { page, errors };
}

/** Waits until the drawn rod's tip is in a box, which is given in rod lengths from the motor. */
const untilTip = (page, { x = [-1, 1], y = [-1, 1] }) =>
  page.waitForFunction(([[left, right], [top, bottom]]) => {
    const { c, d } = document.getElementById("rod").transform.baseVal[0].matrix;
    return left <= -c && -c <= right && top <= -d && -d <= bottom;
  }, [x, y]);

const untilStatus = (page, text) => page.getByRole("status").filter({ hasText: text }).waitFor();

async function untilBalanced(page) {
  await untilStatus(page, "Balanced");
  await untilTip(page, { y: [-1, -0.95] });
}

/** A place low in the drawing, on its left for a side of -1 and on its right for 1. */
async function place(page, side) {
  const { x, y, width, height } = await page.locator("#scene").boundingBox();
  return { x: x + width * (0.5 + 0.4 * side), y: y + height * 0.75 };
}

/** Each starts a push, and returns how to end it. */
const PUSHES = {
  async key(page, side) {
    const key = side < 0 ? "ArrowLeft" : "ArrowRight";
    await page.keyboard.down(key);
    return () => page.keyboard.up(key);
  },
  async mouse(page, side) {
    const { x, y } = await place(page, side);
    await page.mouse.move(x, y);
    await page.mouse.down();
    return () => page.mouse.up();
  },
  async finger(page, side) {
    const session = await page.context().newCDPSession(page);
    const touch = (type, ...touchPoints) => session.send("Input.dispatchTouchEvent", { type, touchPoints });
    await touch("touchStart", await place(page, side));
    return () => touch("touchEnd");
  },
};

for (const [name, side] of [["key", -1], ["mouse", 1], ["finger", -1]]) {
  test(`the pendulum swings up, is pushed over by a ${name}, and recovers`, async (t) => {
    const { page, errors } = await visit(t);
    await untilBalanced(page);
    const release = await PUSHES[name](page, side);
    await untilTip(page, { x: side < 0 ? [-1, -0.5] : [0.5, 1], y: [0, 1] });
    await release();
    await untilBalanced(page);
    assert.deepEqual(errors, []);
  });
}

test("without the policy it falls", async (t) => {
  const { page } = await visit(t);
  await untilBalanced(page);
  await page.getByLabel("Policy on").uncheck();
  await untilTip(page, { y: [0.9, 1] });
});

test("a module that fails to arrive is reported, and fetched again for the next policy", async (t) => {
  const fail = (page) => page.route("**/*.wasm", (route) => route.fulfill({ status: 503 }), { times: 1 });
  const { page } = await visit(t, fail);
  await untilStatus(page, /cannot read .*tolman.wasm: the server answered 503/);
  const algo = await page.evaluate(async () => {
    const { Policy } = await import("/lib/index.js");
    return (await Policy.load("pendulum.tolman")).origin.algo;
  });
  assert.equal(algo, "ppo");
});
