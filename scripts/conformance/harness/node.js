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

// Grows from one turn to the next. An immediate could count turns too, but would change what
// follows an error.
let polls = 0;
const turn = () => (polls += fs.existsSync("/polled"));

// When the timers phase that is running began, or null.
let timersBegan = null;
let timersTurn = -1;
const phaseBegan = () => (turn() === timersTurn ? timersBegan : null);
let clockLastRead = 0;
// After a timer's callback, its delay; null during one.
let delayThatRan = null;

const hasDelay = (ms) => [...live.values()].some(({ delay }) => delay === ms);

// A timer that falls due during the timers phase is the next turn's. But if Node reads the clock
// and finds it overdue, it gives it another millisecond, which makes it race with immediates.
function checkOverrun() {
  if (phaseBegan() === null) return;
  const overran = (deadline) => deadline > timersBegan && deadline <= clockLastRead;
  if ([...run.armedAt.keys()].some(overran)) run.discard("overrun");
}

function readsClock() {
  clockLastRead = now();
  checkOverrun();
}

function block(ms) {
  checkStale();
  // loophost forgets the place of such a list as soon as it works out how long to sleep.
  const isPassed = (list) => list.deadline > now() && list.deadline <= now() + ms;
  const isForgotten = (list) => list.leftIn !== turn() || phaseBegan() !== null;
  if (run.staleLists.some((list) => isPassed(list) && isForgotten(list) && hasDelay(list.delay)))
    run.discard("stale");
  fs.accessSync("/advance/" + ms);
  run.busyUntil = now();
  checkStale();
  // Node 10 has already worked out how long to sleep, so it wakes late by this much.
  if (IS_NODE_10 && phaseBegan() !== null && hasDelay(delayThatRan)) run.discard("overrun");
}

function inTimersPhase() {
  if (phaseBegan() === null) [timersBegan, timersTurn] = [now(), turn()];
}

// In Node 10, unref moves a timer out of its delay's list, to a libuv timer of its own. It then
// races with the timers that it left, and is re-armed by other rules, which loophost does not copy.
function checkDetached() {
  const states = [...live.values()];
  const hasCompany = ({ delay }) => states.filter((other) => other.delay === delay).length > 1;
  if (states.some((state) => state.detached && (state.drifts || hasCompany(state))))
    run.discard("detached");
}

// A timer that is cleared or refreshed can leave its list behind, which Node then wakes for. That
// brings a checkpoint, which shows if an error has just cut one short.
function checkStale() {
  for (const list of run.staleLists) {
    // One that fell due while the loop slept is gone.
    if (list.deadline < now() && list.deadline > run.busyUntil) list.dueIn = -Infinity;
    if (list.dueIn === undefined && list.deadline <= now())
      list.dueIn = turn() + (phaseBegan() !== null && list.deadline > timersBegan);
    if (list.dueIn !== undefined && list.dueIn === run.cutIn) run.discard("stale");
  }
  run.busyUntil = now();
}

// For a tick, a timer or an immediate.
function call(callback) {
  checkStale();
  try {
    callback();
  } catch (error) {
    run.cutIn = turn();
    if (run.detachedIn === turn()) run.discard("detached");
    if ([...live.values()].some((state) => state.isFile)) run.discard("files");
    checkStale();
    throw error;
  }
}

function leaves({ deadline, delay, keepsAlive, isRunning }) {
  if (!delay) return;
  const isDue = (other) => other.deadline <= now() && !other.isRunning;
  if (!isRunning || [...live.values()].some(isDue))
    run.staleLists.push({ deadline, delay, leftIn: turn(), isKept: !keepsAlive });
  checkStale();
}

function armed(timer) {
  const state = live.get(timer);
  // Node keeps the list of an unreferenced timer even when it is empty, and with it its place.
  const isWaiting = (list) => list.isKept && !(list.dueIn < turn() - 1);
  checkStale();
  if (run.staleLists.some((list) => list.delay === state.delay && isWaiting(list)))
    run.discard("stale");
  state.deadline = now() + state.delay;
  run.armed(now(), state.delay);
  readsClock();
  checkDetached();
}

const ifLive = (action) => (handle) => live.has(handle) && action(handle, live.get(handle));
const clearer = (clear) => (handle) => {
  if (live.has(handle)) leaves(live.get(handle));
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
    state.isRunning = true;
    if (state.detached) run.detachedIn = turn();
    delayThatRan = null;
    let goesOn = repeats && !IS_NODE_10;
    try {
      call(callback);
      goesOn = repeats;
    } finally {
      ended(started, goesOn);
    }
  }, ms);
  function ended(started, goesOn) {
    delayThatRan = state.delay;
    state.isRunning = false;
    if (!goesOn && !state.refreshed && !(repeats && state.detached)) live.delete(timer);
    if (goesOn && live.has(timer)) {
      run.armed(started, state.delay);
      state.deadline = started + state.delay;
      state.drifts = state.drifts || now() > started;
      checkDetached();
    }
    if (IS_NODE_10 && hasDelay(state.delay)) readsClock();
    checkOverrun();
  }
  live.set(timer, state);
  armed(timer);
  return timer;
};

// For what the harness calls by itself: its error goes where that of any other callback does.
function guarded(callback) {
  try {
    callback();
  } catch (error) {
    process._fatalException(error);
  }
}

// Node 10's promises of files are experimental, and take other turns than its callbacks.
function file(call, name, ...text) {
  if (run.cutIn === turn()) run.discard("files");
  const path = process.argv[3] + name;
  const done = IS_NODE_10
    ? new Promise((resolve) => fs[call](path, ...text, resolve))
    : fs.promises[call](path, ...text);
  const ended = () => {
    live.delete(done);
    if (run.fileTurn === turn()) run.discard("files");
    run.fileTurn = turn();
  };
  live.set(done, { keepsAlive: true, isFile: true });
  return done.then(ended, ended);
}

// Node fails for ever if, after an error, the immediate with which it would go on has been cleared.
// So outside an immediate's callback, the next of a batch is only emptied.
let batch = [];
let isInImmediate = false;
function clearImmediateSafely(immediate) {
  const state = live.get(immediate);
  if (state && !isInImmediate && batch.find((entry) => live.has(entry)) === immediate)
    state.isEmptied = true;
  else clearer(clearImmediate)(immediate);
}

function queueImmediate(callback) {
  const immediate = setImmediate(() => {
    if (!batch.includes(immediate))
      batch = [...live.keys()].filter((entry) => live.get(entry).isImmediate);
    live.delete(immediate);
    callback(state);
  });
  const state = { keepsAlive: true, isImmediate: true };
  live.set(immediate, state);
  return immediate;
}

// After each error Node queues an empty immediate of its own, with which a batch may begin.
require("timers").setImmediate = queueImmediate;

const runtime = {
  block,
  file,
  nextTick: (callback) => process.nextTick(call, callback),
  queueMicrotask:
    global.queueMicrotask || ((callback) => void Promise.resolve(callback).then(guarded)),
  on: (event, handler) => process.on(event, handler),
  setTimeout: setter(setTimeout, false),
  setInterval: setter(setInterval, true),
  clearTimeout: clearer(clearTimeout),
  clearInterval: clearer(clearInterval),
  clearImmediate: clearImmediateSafely,
  setImmediate: (callback) =>
    queueImmediate((state) => {
      if (state.isEmptied) return void (run.cutIn === turn() && run.discard("cleared"));
      isInImmediate = true;
      try {
        call(callback);
      } finally {
        isInImmediate = false;
      }
    }),
  // Node's refresh revives a spent timer, which loophost's ids rule out by design.
  refresh: ifLive((timer, state) => {
    if (!state.isRunning) leaves(state);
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
    if (state.detached && state.isRunning) run.detachedIn = turn();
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
  addEventListener(type, listener, { once } = {}) {
    const entry = () => {
      if (this.find(type, listener) !== entry) return;
      if (once) this.off(type, entry);
      guarded(listener);
    };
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
  for (const timer of live.keys()) clearTimeout(timer);
  live.clear();
  for (const event of ["unhandledRejection", "rejectionHandled", "uncaughtException"])
    process.removeAllListeners(event);
  lines.push(String(run));
  run = timersBegan = null;
  setTimeout(() => {}, 1000);
}

function start() {
  fs.writeSync(2, "next program\n");
  run = Object.assign(new Run(), { staleLists: [] });
  process.on("uncaughtException", () => (run.hasRaised = true));
  run.start(PROGRAMS[lines.length], { ...runtime, target: new Target() });
  // The first turn starts when the 1 ms timers of the main script and its checkpoint are due.
  try {
    process._tickCallback();
  } catch (error) {
    const report = process._fatalException;
    process._fatalException = (...values) => {
      process._fatalException = report;
      report(...values);
      block(1);
      return true;
    };
    throw error;
  }
  block(1);
  if (!run.hasRaised && ![...live.values()].some((state) => state.keepsAlive)) finish();
}

process.on("beforeExit", () => {
  if (run) finish();
  else if (lines.length < PROGRAMS.length) start();
  else fs.writeFileSync(process.argv[2], lines.join(""));
});
