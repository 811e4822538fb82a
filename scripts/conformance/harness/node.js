// Runs each program as Node runs a main script, under frozen_clock.c, and prints a line for each.
const EventEmitter = require("events");
const fs = require("fs");

const IS_NODE_10 = process.version.startsWith("v10.");

const now = () => {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
};

// The timers and immediates that have yet to run or are running.
const live = new Map();
let run;

// When the timers phase that is running began, or null.
let phaseBegan = null;
let clockLastRead = 0;
// After a timer's callback, its delay; null during one.
let delayThatRan = null;

const hasDelay = (ms) => [...live.values()].some(({ delay }) => delay === ms);

// A timer that falls due during the timers phase is the next turn's. But if Node reads the clock
// and finds it overdue, it gives it another millisecond, which makes it race with immediates.
function checkOverrun() {
  if (phaseBegan === null) return;
  const overran = (deadline) => deadline > phaseBegan && deadline <= clockLastRead;
  if ([...run.armedAt.keys()].some(overran)) run.race = run.race || "overrun";
}

function readsClock() {
  clockLastRead = now();
  checkOverrun();
}

function block(ms) {
  fs.accessSync("/advance/" + ms);
  // Node 10 has already worked out how long to sleep, so it wakes late by this much.
  if (IS_NODE_10 && phaseBegan !== null && hasDelay(delayThatRan)) run.race = run.race || "overrun";
}

function inTimersPhase() {
  if (phaseBegan !== null) return;
  phaseBegan = now();
  setImmediate(() => (phaseBegan = null)).unref();
}

// In Node 10, unref moves a timer out of its delay's list, to a libuv timer of its own. It then
// races with the timers that it left, and is re-armed by other rules, which loophost does not copy.
function checkDetached() {
  const states = [...live.values()];
  const hasCompany = ({ delay }) => states.filter((other) => other.delay === delay).length > 1;
  if (states.some((state) => state.detached && (state.drifts || hasCompany(state))))
    run.race = run.race || "detached";
}

function armed(timer) {
  const state = live.get(timer);
  state.deadline = now() + state.delay;
  run.armed(now(), state.delay);
  readsClock();
  checkDetached();
}

const ifLive = (action) => (handle) => live.has(handle) && action(handle, live.get(handle));
const clearer = (clear) => (handle) => {
  live.delete(handle);
  clear(handle);
};

const setter = (set, repeats) => (callback, ms) => {
  const state = { delay: Math.max(1, Math.trunc(ms)), keepsAlive: true };
  const timer = set(() => {
    const started = now();
    inTimersPhase();
    if (repeats || IS_NODE_10) readsClock();
    state.refreshed = false;
    delayThatRan = null;
    callback();
    delayThatRan = state.delay;
    if (!repeats && !state.refreshed) live.delete(timer);
    if (repeats && live.has(timer)) {
      run.armed(started, state.delay);
      state.deadline = started + state.delay;
      state.drifts = state.drifts || now() > started;
      checkDetached();
    }
    if (IS_NODE_10 && hasDelay(state.delay)) readsClock();
    checkOverrun();
  }, ms);
  live.set(timer, state);
  armed(timer);
  return timer;
};

const runtime = {
  block,
  nextTick: process.nextTick,
  queueMicrotask: global.queueMicrotask || ((callback) => void Promise.resolve().then(callback)),
  on: (event, handler) => process.on(event, handler),
  setTimeout: setter(setTimeout, false),
  setInterval: setter(setInterval, true),
  clearTimeout: clearer(clearTimeout),
  clearInterval: clearer(clearInterval),
  clearImmediate: clearer(clearImmediate),
  setImmediate(callback) {
    const immediate = setImmediate(() => {
      phaseBegan = null;
      live.delete(immediate);
      callback();
    });
    live.set(immediate, { keepsAlive: true });
    return immediate;
  },
  // Node's refresh revives a spent timer, which loophost's ids rule out by design.
  refresh: ifLive((timer, state) => {
    state.refreshed = state.drifts = true;
    timer.refresh();
    armed(timer);
  }),
  ref: ifLive((timer, state) => {
    state.keepsAlive = true;
    timer.ref();
  }),
  unref: ifLive((timer, state) => {
    state.keepsAlive = false;
    state.detached = IS_NODE_10;
    state.drifts = state.drifts || now() > state.deadline;
    timer.unref();
    if (IS_NODE_10) readsClock();
    checkDetached();
  }),
};

// Node 10 has no EventTarget, and later Nodes' also calls a listener that is added during the
// dispatch. An emitter gives the DOM's order, once it skips duplicates and removed listeners.
class Target extends EventEmitter {
  find(type, listener) {
    return this.listeners(type).find((entry) => entry.calls === listener);
  }
  addEventListener(type, listener) {
    const entry = () => this.find(type, listener) === entry && listener();
    entry.calls = listener;
    if (!this.find(type, listener)) this.on(type, entry);
  }
  removeEventListener(type, listener) {
    if (this.find(type, listener)) this.off(type, this.find(type, listener));
  }
  dispatch(type) {
    this.emit(type);
  }
}

const lines = [];

// Does what the end of the process would: unreferenced timers never run. The long timer uses up any
// wake-up that a cleared one left behind, and brings "beforeExit" again.
function finish() {
  for (const timer of live.keys()) runtime.clearTimeout(timer);
  process.removeAllListeners("unhandledRejection").removeAllListeners("rejectionHandled");
  lines.push(String(run));
  run = phaseBegan = null;
  setTimeout(() => {}, 1000);
}

function start() {
  run = new Run();
  run.start(PROGRAMS[lines.length], { ...runtime, target: new Target() });
  process._tickCallback(); // the main script's checkpoint
  block(1); // the first turn starts when the main script's 1 ms timers are due
  if (![...live.values()].some((state) => state.keepsAlive)) finish();
}

process.on("beforeExit", () => {
  if (run) finish();
  else if (lines.length < PROGRAMS.length) start();
  else fs.writeFileSync(process.argv[2], lines.join(""));
});
