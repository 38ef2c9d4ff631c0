// Times the package and onnxruntime-web on one policy, in turns. It runs in a page.

import { Policy } from "../lib/index.js";

const OBSERVATIONS = 256;
const [WARM_UP_ROUNDS, ROUNDS, ROUND_MILLISECONDS] = [5, 21, 100];

/** The microseconds for each action in each round: `own`, and `peer` for each way to call it. */
export async function race({ name, threads, peerUrl }) {
  const policy = await Policy.load(`/${name}.tolman`);
  const [width] = policy.observationSpace.shape;
  const all = Float32Array.from({ length: OBSERVATIONS * width }, (_, i) => Math.sin(i * i));
  const rows = Array.from({ length: OBSERVATIONS }, (_, i) => all.slice(i * width, (i + 1) * width));

  const ort = await import(peerUrl);
  ort.env.wasm.numThreads = threads;
  const ways = {
    own: ownWay(policy, rows),
    "one at a time": await peerWay(ort, name, rows, width),
    [`batches of ${OBSERVATIONS}`]: await peerWay(ort, name, [all], width),
  };

  const expected = new Float32Array(OBSERVATIONS);
  ways.own(expected);
  const times = Object.fromEntries(Object.keys(ways).map((way) => [way, []]));
  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    for (const [way, actOnAll] of Object.entries(ways)) {
      const microseconds = await time(way, actOnAll, expected);
      if (round >= 0) times[way].push(microseconds);
    }
  }
  const { own, ...peer } = times;
  return { own, peer, version: ort.env.versions.web };
}

function ownWay(policy, rows) {
  const player = policy.player();
  return (actions) => {
    for (let i = 0; i < rows.length; i++) {
      const action = player.act(rows[i]);
      actions[i] = typeof action === "number" ? action : action[0];
    }
  };
}

/** The peer gets every optimisation, a fixed batch size, and tensors that are made beforehand. */
async function peerWay(ort, name, batches, width) {
  const batch = batches[0].length / width;
  const session = await ort.InferenceSession.create(`/${name}.onnx`, {
    executionProviders: ["wasm"],
    graphOptimizationLevel: "all",
    enableCpuMemArena: true,
    enableMemPattern: true,
    freeDimensionOverrides: { batch },
  });
  const feeds = batches.map((floats) => ({ obs: new ort.Tensor(floats, [batch, width]) }));
  // An output cannot be made beforehand too: on the CPU the peer never copies the result into it.
  return async (actions) => {
    let at = 0;
    for (const feed of feeds) {
      for (const action of (await session.run(feed)).action.data) actions[at++] = Number(action);
    }
  };
}

async function time(way, actOnAll, expected) {
  const actions = new Float32Array(OBSERVATIONS);
  const start = performance.now();
  let [passes, elapsed] = [0, 0];
  for (; elapsed < ROUND_MILLISECONDS; elapsed = performance.now() - start, passes++) await actOnAll(actions);
  if (!actions.every((action, i) => Math.abs(action - expected[i]) < 1e-4)) {
    throw new Error(`${way} gives ${actions.slice(0, 4)}…, not ${expected.slice(0, 4)}…`);
  }
  return (1000 * elapsed) / (passes * OBSERVATIONS);
}
