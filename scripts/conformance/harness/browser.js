// Runs each program as a task of a page on Chromium's virtual time, and shows a line for each.
const CLAMPED_DELAY = 4;
const MOST_OVERTAKEN = 3;
const TIME_FOR_ONE_PROGRAM = 60000;
const TIME_FOR_ONE_REQUEST = 10;

// A browser has no setImmediate: a message is the task that is due at once.
const immediates = new Map();
let lastImmediate = 0;
function immediate(callback) {
  immediates.set(++lastImmediate, callback);
  postMessage(lastImmediate, "*");
  return lastImmediate;
}
addEventListener("message", ({ data }) => {
  const callback = immediates.get(data);
  if (immediates.delete(data)) callback();
});

// An observed table is an element, and its keys are attributes.
function observe(callback) {
  const element = document.createElement("div");
  const change = ({ attributeName, oldValue }) => ({
    key: attributeName,
    old: oldValue === null ? undefined : Number(oldValue),
  });
  const observer = new MutationObserver((records) => callback(records.map(change)));
  observer.observe(element, { attributeOldValue: true });
  const set = (_, key, value) => (element.setAttribute(key, value), true);
  return [new Proxy({}, { set }), () => observer.disconnect()];
}

// Virtual time stands still in a busy loop, but moves on by a fixed step in a synchronous request.
function block(ms) {
  for (; ms > 0; ms -= TIME_FOR_ONE_REQUEST) {
    const request = new XMLHttpRequest();
    request.open("GET", "data:,", false);
    request.send();
  }
}

const frames = new Set();
function frame(callback) {
  const id = requestAnimationFrame(() => (frames.delete(id), callback()));
  frames.add(id);
  return id;
}

function start(run, source, signal) {
  const began = performance.now();
  const now = () => Math.round(performance.now() - began);
  // A page cannot see whether a short delay was clamped, so both of its deadlines count.
  const armed = (ms, start = now()) => {
    const until = (period) => period - ((now() - start) % period);
    if (ms >= 1) run.armed(now(), until(Math.trunc(ms)));
    if (ms < CLAMPED_DELAY) run.armed(now(), until(CLAMPED_DELAY));
  };
  // The request behind `block` leaves tasks of its own, which take the place of ours when Chromium
  // lets one that has waited for three timers go ahead.
  let stall = { end: -1 };
  const ran = (ms) => {
    if (now() !== stall.end) return;
    if (ms >= 1) stall.timers++;
    else if (stall.timers >= MOST_OVERTAKEN) run.discard("crowded");
  };
  let isReporting = false;
  const target = new EventTarget();
  target.dispatch = (type) => {
    if (isReporting) run.discard("nested");
    target.dispatchEvent(new Event(type));
  };
  run.start(source, {
    target,
    observe,
    block(ms) {
      if (now() !== stall.end) stall = { timers: 0 };
      block(ms);
      stall.end = now();
    },
    requestAnimationFrame: frame,
    cancelAnimationFrame: (id) => frames.delete(id) && cancelAnimationFrame(id),
    nextTick: (callback) => queueMicrotask(callback),
    setImmediate: (callback) => immediate(() => (ran(0), callback())),
    clearImmediate: (id) => immediates.delete(id),
    setTimeout: (callback, ms) => (armed(ms), setTimeout(() => (ran(ms), callback()), ms)),
    setInterval(callback, ms) {
      const start = now();
      armed(ms);
      return setInterval(() => (ran(ms), armed(ms, start), callback()), ms);
    },
    on(name, handler) {
      const isError = name === "uncaughtException";
      const listener = (event) => {
        event.preventDefault();
        if (!isError) ran(0);
        isReporting = isError;
        handler(isError ? event.error : event.reason);
        isReporting = false;
      };
      addEventListener(isError ? "error" : name.toLowerCase(), listener, { signal });
    },
  });
}

const lines = [];
function next() {
  if (lines.length === PROGRAMS.length) return void (document.body.textContent = lines.join(""));
  console.log("next program");
  const run = new Run();
  const listeners = new AbortController();
  const finish = () => {
    if (frames.size) return void setTimeout(finish, CLAMPED_DELAY);
    listeners.abort();
    lines.push(String(run));
    immediate(next);
  };
  setTimeout(finish, TIME_FOR_ONE_PROGRAM);
  start(run, PROGRAMS[lines.length], listeners.signal);
}
// While a page is new, Chromium gives some of its task queues priority over others.
addEventListener("load", () => setTimeout(() => immediate(next), TIME_FOR_ONE_PROGRAM));
