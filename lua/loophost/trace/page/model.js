// Turns the events that html.lua wrote into steps. Each step has all that the page shows but the
// queues: a job's wait in one is a span of steps.

/** The rows of the queues, in the order in which the loop looks at them. */
export const ROWS = [
  "Ticks",
  "Microtasks",
  "Rejections",
  "Tasks",
  "Timers",
  "Pending I/O",
  "Poll",
  "Immediates",
  "Close",
  "Frame",
  "Paused",
];

const ROW_OF_QUEUE = {
  tick: "Ticks",
  microtask: "Microtasks",
  rejection: "Rejections",
  timeout: "Timers",
  interval: "Timers",
  pending: "Pending I/O",
  poll: "Poll",
  immediate: "Immediates",
  close: "Close",
  frame: "Frame",
};

function rowOf(job, paused, profile) {
  const row = paused ? "Paused" : ROW_OF_QUEUE[job.queueAfterPause ?? job.queue];
  return profile === "browser" && (row === "Timers" || row === "Immediates") ? "Tasks" : row;
}

function parsePlace(text) {
  const match = /^(.*):(\d+)$/s.exec(text ?? "");
  return match ? { file: match[1], line: Number(match[2]) } : undefined;
}

/** A killed run leaves half a line at the end. */
function parseEvents(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.flatMap((line, index) => {
    try {
      return [JSON.parse(line)];
    } catch (error) {
      if (index < lines.length - 1) throw error;
      return [];
    }
  });
}

/**
 * Sorts a row's waits as they will run. That is by deadline or by age, but for those that the loop
 * took out of that order, as it does with late timers and after a pause: each of them stands behind
 * all that ran before it.
 */
function sortWaits(waits, isTimed) {
  for (const wait of waits) wait.rank = isTimed ? (wait.due ?? Number.MAX_VALUE) : wait.from;
  const latest = new Map();
  for (const wait of waits.filter((each) => each.ran).sort((a, b) => a.to - b.to)) {
    const before = latest.get(wait.loop);
    if (before && before.to > wait.from) wait.rank = Math.max(wait.rank, before.rank);
    latest.set(wait.loop, wait);
  }
  const tie = (wait) => (wait.ran ? wait.to : wait.from);
  waits.sort((a, b) => a.rank - b.rank || tie(a) - tie(b));
}

class Reader {
  steps = [];
  printed = [];
  errors = [];
  sources = new Map();
  waits = new Map(ROWS.map((row) => [row, []]));
  jobs = new Map();
  failures = new Map();
  state = { stack: [], time: 0, turn: 0, phase: "main", loop: 0 };

  step(event, more) {
    const step = { ...event, ...this.state, place: parsePlace(event.origin), ...more };
    step.index = this.steps.push(step) - 1;
    step.printedBefore = this.printed.length;
    return step;
  }

  change(fields) {
    this.state = { ...this.state, ...fields };
  }

  /** The job waits in its row from step `from`. */
  beginWait(job, { due, left, paused }, from) {
    this.endWait(job, from);
    job.wait = { job, due, left, paused, from, to: Infinity, loop: this.state.loop };
    this.waits.get(rowOf(job, paused || left !== undefined, this.state.profile)).push(job.wait);
  }

  endWait(job, to, ran) {
    if (job.wait?.to === Infinity) Object.assign(job.wait, { to, ran });
  }

  read(event) {
    const { kind, time, turn, phase, profile, loop } = event;
    // Until now the main script ran, at the time and in the phase of the step before.
    if (kind === "run" && this.state.stack[0]?.does === "script") {
      this.change({ stack: [] });
      this.step({ kind: "handOver" });
    }
    for (const [key, value] of Object.entries({ time, turn, phase, profile, loop }))
      if (value !== undefined) this.change({ [key]: value });
    this[`on${kind[0].toUpperCase()}${kind.slice(1)}`](event, this.jobs.get(event.job));
  }

  onStart(event) {
    this.main = event.main;
    if (event.main) this.script = { queue: "script", does: "script", ranAt: 0 };
    this.change({ stack: this.script ? [this.script] : [] });
    this.step(event);
  }

  onSource({ name, text }) {
    this.sources.set(name, text?.replace(/^\ufeff|\r?\n$/g, "").split(/\r\n|\n\r|\n|\r/));
  }

  onJob(event) {
    this.jobs.set(event.job, {
      ...event,
      origin: parsePlace(event.origin),
      callback: parsePlace(event.callback),
      parent: this.jobs.get(event.parent),
      caller: this.jobs.get(event.caller),
    });
  }

  onSchedule(event, job) {
    job.parent ??= this.state.stack.at(-1);
    job.scheduledAt = this.step(event, { job }).index;
    this.beginWait(job, event, job.scheduledAt);
  }

  onRun(event, job) {
    const queue = job.queueAfterPause ?? job.queue;
    this.change({ stack: [...this.state.stack, job] });
    job.ranAt = this.step(event, { job, due: job.wait?.due, queue, before: this.finished }).index;
    this.endWait(job, job.ranAt, true);
  }

  onFinish(_, job) {
    this.finished = job;
    this.change({ stack: this.state.stack.slice(0, -1) });
  }

  onDrop(event, job) {
    job.droppedAt = this.step(event, { job }).index;
    this.endWait(job, job.droppedAt);
  }

  onPark(event, job) {
    job.queueAfterPause = event.queue;
    this.beginWait(job, { paused: true }, this.step(event, { job }).index);
  }

  /** A move belongs to the step that changed its scope. */
  onMove(event, job) {
    this.beginWait(job, event, this.steps.length - 1);
  }

  onScope(event) {
    this.step(event);
  }

  onFail(event) {
    this.failures.set(event.failure, this.step(event, { cause: this.failures.get(event.cause) }));
  }

  onStdout(event) {
    this.printed.push({ kind: event.kind, text: event.text, at: this.step(event).index });
  }

  onStderr(event) {
    this.onStdout(event);
  }

  onError(event, job) {
    const cause = this.failures.get(event.failure);
    const failed = job ?? (cause ?? this.state).stack.at(-1);
    const step = this.step(event, { job: undefined, failed, cause });
    const prefix = event.errorKind === "rejection" ? "unhandled rejection: " : "";
    const at = step.index;
    this.errors.push(step);
    this.printed.push({ kind: "error", at, text: `${prefix}${event.message}\n` });
    for (const line of event.trace ? event.trace.split("\n") : [])
      this.printed.push({ kind: "error", at, text: `${line}\n`, place: this.placeOfFrame(line) });
  }

  /** Lua cuts a long path to "..." and its end. */
  placeOfFrame(text) {
    const place = parsePlace(/^\t(.*?:\d+)(:|$)/.exec(text)?.[1]);
    const ending = place?.file.startsWith("...") && place.file.slice(3);
    if (ending) place.file = [...this.sources.keys()].findLast((name) => name.endsWith(ending));
    return this.sources.get(place?.file) && place;
  }

  onCut(event) {
    this.cut = this.step(event);
    this.change({ stack: [], phase: undefined, isPastCut: true });
  }

  onEnd(event) {
    const error = this.errors.at(-1);
    this.change({ stack: [], phase: undefined });
    const { failed, cause, place } = error ?? {};
    this.end = this.step(event, { error, failed, cause, place });
  }
}

/** Each file gets the shortest end of its path that no other has. */
function shortNames(paths) {
  const ending = (path, count) => path.split(/[/\\]/).slice(-count).join("/");
  const names = new Map();
  for (let count = 1, open = paths; open.length; count++) {
    const uses = new Map();
    for (const path of paths) uses.set(ending(path, count), uses.has(ending(path, count)));
    open = open.filter((path) => {
      const name = ending(path, count);
      names.set(path, name);
      return name !== ending(path, count + 1) && (uses.get(name) || name === "init.lua");
    });
  }
  return names;
}

export function readTrace(text) {
  const reader = new Reader();
  for (const event of parseEvents(text)) reader.read(event);
  if (!reader.end) reader.onEnd({ kind: "end", isAbrupt: true });
  for (const [row, waits] of reader.waits) sortWaits(waits, row === "Timers" || row === "Tasks");
  const { main, steps, printed, errors, sources, waits, cut, end } = reader;
  const names = shortNames([...sources.keys()]);
  return { main, steps, printed, errors, sources, waits, cut, end, names };
}

/** How many jobs wait in a row at a step, and the first `most` of them. */
export function waitingIn(trace, row, step, most) {
  const first = [];
  let count = 0;
  for (const wait of step.isPastCut ? [] : trace.waits.get(row))
    if (
      wait.from <= step.index &&
      step.index < wait.to &&
      wait.loop === step.loop &&
      ++count <= most
    )
      first.push(wait);
  return { count, first };
}

/** The line that stands for a job: its function's, or else the one that asked for it. */
export const placeOfJob = (job) => job?.callback ?? job?.origin;

/** The line to which a step points. */
export function placeOfStep({ kind, job, place }) {
  if (!job) return place;
  // Lua gives every call of a chain over several lines the chain's first line.
  const isHandler = job.does === "handler" || job.does === "finally";
  return kind === "run" || isHandler ? placeOfJob(job) : (job.origin ?? job.callback);
}
