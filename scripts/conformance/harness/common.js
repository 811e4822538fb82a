// What both harnesses share. The driver joins this file, one harness and PROGRAMS (a list of
// sources) into one script. Node 10 must be able to read it.
"use strict";

function show(value) {
  if (typeof value === "number") return String(value);
  if (value === undefined) return "nil";
  if (Array.isArray(value)) return `[${value.map(show)}]`;
  if (value.errors) return "any" + show(value.errors);
  if (value.status) return `${value.status}:${show("value" in value ? value.value : value.reason)}`;
  return "error";
}

// One run of one program: its log, and whether it has a race.
class Run {
  constructor() {
    this.entries = [];
    this.armedAt = new Map();
    this.race = null;
  }

  // Two timers with one deadline and different delays are a race on a real clock.
  armed(now, delay) {
    const deadline = now + delay;
    if (this.armedAt.has(deadline) && this.armedAt.get(deadline) !== now) this.race = "tie";
    this.armedAt.set(deadline, now);
  }

  discard(kind) {
    this.race = this.race || kind;
  }

  // `runtime` holds the names that differ between runtimes; play.lua is the twin of the rest.
  start(source, runtime) {
    const seen = new Set();
    const nothing = () => {};
    const names = {
      ...runtime,
      timers: [],
      immediates: [],
      frames: [],
      kept: [],
      resolvers: [],
      listeners: [null, nothing, nothing],
      observed: [null, {}, {}],
      disconnect: [null, nothing, nothing],
      once: (label) => !seen.has(label) && seen.add(label),
      log: (label, value) => {
        this.entries.push(value === undefined ? label : `${label}=${show(value)}`);
      },
    };
    for (const slot of [1, 2]) names.kept[slot] = new Promise((ok) => (names.resolvers[slot] = ok));
    runtime.on("unhandledRejection", nothing);
    runtime.on("uncaughtException", nothing);
    new Function(...Object.keys(names), source)(...Object.values(names));
  }

  toString() {
    return `${this.race || "order"}:${this.entries.join(" ")}\n`;
  }
}
