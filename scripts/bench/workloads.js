// The work of workloads.lua, for Node and Bun.
const { N, done, run } = require("./harness.js");
const BATCH = Math.min(N, 1000), WIDTH = Math.min(N, 10000);

const never = () => { throw new Error("a cleared timer ran"); };
const inc = (v) => v + 1;

const counter = (want) => {
  let sum = 0, left = N;
  return (value) => { sum += value; if (--left === 0) done(sum, want); };
};
const chain = (schedule) => {
  let n = 0;
  const step = () => { if (++n < N) schedule(step); else done(n, N); };
  schedule(step);
};
const burst = (schedule) => {
  let sum = 0, left = N;
  for (let i = 1; i <= N; i++)
    schedule(() => { sum += i; if (--left === 0) done(sum, (N * (N + 1)) / 2); }, i);
};
const rounds = (round) => {
  let sum = 0, left = N / BATCH;
  const step = (count) => { sum += count; if (--left < 0) done(sum, N); else round().then(step); };
  step(0);
};
const links = (link, first = 0, count = Number) => rounds(() => {
  let p = Promise.resolve(first);
  for (let i = 0; i < BATCH; i++) p = link(p);
  return p.then(count);
});
const combine = (combinator, element, count) => rounds(() => {
  const list = [];
  for (let i = 1; i <= BATCH; i++) list.push(element(i));
  return Promise[combinator](list).then(count);
});
// `step` gives what to await, whose value is the sum so far.
const steps = async (step) => {
  let sum = 0;
  for (let i = 0; i < N; i++) sum = await step(sum);
  done(sum, N);
};
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const workloads = {
  tick_chain: () => chain(process.nextTick),
  microtask_chain: () => chain(queueMicrotask),
  immediate_chain: () => chain(setImmediate),
  tick_burst: () => burst((f) => process.nextTick(f)),
  immediate_burst: () => burst((f) => setImmediate(f)),
  timer_burst: () => burst((f, i) => setTimeout(f, 1 + ((i * 7919) % 50))),
  timer_churn() {
    const ids = [];
    for (let i = 0; i < N; i++) {
      const slot = i % WIDTH;
      if (ids[slot]) clearTimeout(ids[slot]);
      ids[slot] = setTimeout(never, 1000 + ((i * 7919) % 60000));
    }
    ids.forEach((id) => clearTimeout(id));
    done(0, 0);
  },
  then_chain: () => links((p) => p.then(inc)),
  promise_all: () => combine("all", (i) => new Promise((resolve) => resolve(i)), (v) => v.length),
  async await_loop() {
    const one = Promise.resolve(1);
    let sum = 0;
    for (let i = 0; i < N; i++) sum += await one;
    done(sum, N);
  },
  async_calls: () => steps(async (v) => (await v) + 1),
  sleepers() {
    let count = 0;
    const actor = async (_, id) => {
      for (let i = 0; i < N / WIDTH; i++) { await sleep(1 + ((id + i) % 5)); count++; }
    };
    Promise.all(Array.from({ length: WIDTH }, actor)).then(() => done(count, N));
  },

  timer_arguments() {
    const count = counter(3 * N), fire = (a, b) => count(a + b);
    for (let i = 1; i <= N; i++) setTimeout(fire, 1 + ((i * 7919) % 50), 1, 2);
  },
  distinct_delays() {
    const ids = [];
    for (let i = 1; i <= N; i++) ids.push(setTimeout(never, 1000000 + ((i * 7919) % N)));
    setImmediate(() => { ids.forEach((id) => clearTimeout(id)); done(0, 0); });
  },
  intervals() {
    const count = counter(N);
    for (let i = 1; i <= WIDTH; i++) {
      let left = N / WIDTH;
      const id = setInterval(() => { if (--left === 0) clearInterval(id); count(1); }, 1 + (i % 5));
    }
  },
  refresh() {
    let fired = 0;
    const fire = () => { if (++fired === WIDTH) done(0, 0); };
    const timers = Array.from({ length: WIDTH }, (_, i) => setTimeout(fire, 1 + (i % 5)));
    for (let i = 1; i <= N; i++) timers[(i * 7919) % WIDTH].refresh();
  },
  promise_timeout: () => steps((v) => new Promise((resolve, reject) => {
    const id = setTimeout(reject, 60000);
    Promise.resolve(v + 1).then((value) => { clearTimeout(id); resolve(value); }, reject);
  })),

  tick_arguments() {
    const step = (n, a, b) => n < N ? process.nextTick(step, n + 1, b, a) : done(n + a + b, N + 3);
    process.nextTick(step, 1, 1, 2);
  },
  several_values() {
    const step = ([v, a, b]) => [v + a, b, a];
    links((p) => p.then(step), [0, 1, 1], ([v]) => v);
  },
  reject_catch: () => steps((v) => Promise.reject(v).catch(inc)),
  async await_rejected() {
    let sum = 0;
    for (let i = 0; i < N; i++) try { await Promise.reject(sum); } catch (v) { sum = v + 1; }
    done(sum, N);
  },
  // An Error, since loophost keeps a traceback of whatever is raised.
  handler_errors() {
    const fail = (v) => { throw new Error("", { cause: v }); }, recover = (err) => err.cause + 1;
    steps((v) => Promise.resolve(v).then(fail).catch(recover));
  },
  uncaught_errors() {
    const count = counter(N), fail = () => { throw new Error("", { cause: 1 }); };
    let left = N;
    process.on("uncaughtException", (err) => {
      if (--left > 0) setImmediate(fail);
      count(err.cause);
    });
    setImmediate(fail);
  },
  finally() {
    let calls = 0;
    const note = () => { calls++; };
    links((p) => p.finally(note), 0, () => { const count = calls; calls = 0; return count; });
  },
  race: () => combine("race", (i) => Promise.resolve(i), (first) => first * BATCH),
  any: () => combine("any", (i) => (i < BATCH ? Promise.reject(i) : Promise.resolve(i)), Number),
  all_settled: () => combine("allSettled", (i) => (i % 2 ? Promise.reject(i) : Promise.resolve(i)),
    (results) => results[BATCH - 1].value),
  many_handlers() {
    let resolve;
    const p = new Promise((r) => { resolve = r; }), count = counter(N);
    for (let i = 0; i < N; i++) p.then(count);
    resolve(1);
  },
  race_long_lived() {
    globalThis.stop = new Promise(() => {});
    steps((v) => Promise.race([globalThis.stop, Promise.resolve(v + 1)]));
  },
  async thenables() {
    const one = { then(resolve) { resolve(1); } };
    let sum = 0;
    for (let i = 0; i < N; i++) sum += await one;
    done(sum, N);
  },

  // The nearest things to a scope: an AbortController, and a context that follows the work.
  scope_cancel() {
    for (let i = 0; i < N; i++) {
      const controller = new AbortController(), id = setTimeout(never, 60000);
      controller.signal.addEventListener("abort", () => clearTimeout(id));
      controller.abort("cancelled");
    }
    done(0, 0);
  },
  scoped_then_chain: () => inContext(workloads.then_chain),
  scoped_async_calls: () => inContext(workloads.async_calls),
  events() {
    const target = new EventTarget(), count = counter(N);
    target.addEventListener("hit", (event) => count(event.detail));
    for (let i = 0; i < N; i++) target.dispatchEvent(new CustomEvent("hit", { detail: 1 }));
  },
  listener_churn() {
    const target = new EventTarget(), count = counter(N), hit = () => count(1);
    for (let i = 0; i < N; i++) {
      target.addEventListener("hit", hit);
      target.dispatchEvent(new Event("hit"));
      target.removeEventListener("hit", hit);
    }
  },
  observers() {
    let changes = [], seen;
    const deliver = () => { seen = changes.length; changes = []; };
    const proxy = new Proxy({}, {
      set(target, key, value) {
        if (changes.push({ key, old: target[key], new: value }) === 1) queueMicrotask(deliver);
        target[key] = value;
        return true;
      },
    });
    rounds(() => {
      for (let i = 1; i <= BATCH; i++) proxy.x = i;
      return Promise.resolve().then(() => seen);
    });
  },
  // Needs --trace-event-file-pattern=/dev/null. Bun has no such trace.
  traced_ticks() {
    if (process.versions.bun) return;
    require("trace_events").createTracing({ categories: ["node.async_hooks"] }).enable();
    chain(process.nextTick);
  },

  // As in costs.lua.
  async lateness() {
    for (let i = 1; i <= N; i++) {
      const delay = 1 + (i % 10), set = performance.now();
      await sleep(delay);
      console.log(String(performance.now() - set - delay));
    }
  },
  async idle() {
    await sleep(100);
    const before = process.cpuUsage();
    await sleep(N);
    const { user, system } = process.cpuUsage(before);
    console.log(String((user + system) / 1000));
  },
};

const inContext = (work) => new (require("async_hooks").AsyncLocalStorage)().run({}, work);

run(workloads);
