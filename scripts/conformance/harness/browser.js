// Runs each program as a task of a page on Chromium's virtual time, and shows a line for each.
const CLAMPED_DELAY = 4;
const TIME_FOR_ONE_PROGRAM = 60000;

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
  return new Proxy({}, { set: (_, key, value) => (element.setAttribute(key, value), true) });
}

function start(run, source, signal) {
  const began = performance.now();
  // A page cannot see whether a short delay was clamped, so both of its deadlines count.
  const armed = (ms) => {
    const now = Math.round(performance.now() - began);
    if (ms >= 1) run.armed(now, Math.trunc(ms));
    if (ms < CLAMPED_DELAY) run.armed(now, CLAMPED_DELAY);
  };
  const target = new EventTarget();
  target.dispatch = (type) => target.dispatchEvent(new Event(type));
  run.start(source, {
    target,
    observe,
    nextTick: (callback) => queueMicrotask(callback),
    setImmediate: immediate,
    clearImmediate: (id) => immediates.delete(id),
    setTimeout: (callback, ms) => (armed(ms), setTimeout(callback, ms)),
    setInterval: (callback, ms) => (armed(ms), setInterval(() => (armed(ms), callback()), ms)),
    on(name, handler) {
      const listener = (event) => (event.preventDefault(), handler(event.reason));
      addEventListener(name.toLowerCase(), listener, { signal });
    },
  });
}

const lines = [];
function next() {
  if (lines.length === PROGRAMS.length) return void (document.body.textContent = lines.join(""));
  const run = new Run();
  const listeners = new AbortController();
  setTimeout(() => {
    listeners.abort();
    lines.push(String(run));
    immediate(next);
  }, TIME_FOR_ONE_PROGRAM);
  start(run, PROGRAMS[lines.length], listeners.signal);
}
// While a page is new, Chromium gives some of its task queues priority over others.
addEventListener("load", () => setTimeout(() => immediate(next), TIME_FOR_ONE_PROGRAM));
