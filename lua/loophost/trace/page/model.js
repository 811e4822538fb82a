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

/** The rows of what is in no queue: async functions, and I/O. */
export const WAIT_ROWS = ["Stopped", "Waiting", "In flight"];

const LEAST_WAIT = 1000; // microseconds; a shorter gap between two jobs gets no step
const FROM_OUTSIDE = ["pending", "poll", "close"];
const CHECKPOINT = ["tick", "microtask", "agenda", "rejection"];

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
  hold: "In flight",
};

function rowOf(job, paused, profile) {
  const row =
    paused && job.queue !== "hold" ? "Paused" : ROW_OF_QUEUE[job.queueAfterPause ?? job.queue];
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
  waits = new Map([...ROWS, ...WAIT_ROWS].map((row) => [row, []]));
  jobs = new Map(); // and async functions, which are numbered with them
  failures = new Map();
  spans = []; // of the strip of time
  marked = [];
  replies = []; // of the latest scenario
  inFlight = new Set();
  queued = new Map(); // how many wait, by loop and row
  // `calls` is a list of the async functions and jobs that have been entered, the innermost first.
  // `elapsed` goes on where `time` starts anew with a scenario.
  state = { stack: [], calls: undefined, time: 0, elapsed: 0, turn: 0, phase: "main", loop: 0 };

  step(event, more) {
    const { calls, loop } = this.state;
    const step = {
      ...event,
      ...this.state,
      fn: calls?.fn,
      place: parsePlace(event.origin),
      ...more,
    };
    step.ticks = this.queued.get(`${loop}Ticks`) ?? 0;
    step.microtasks = this.queued.get(`${loop}Microtasks`) ?? 0;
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
    const row = rowOf(job, paused || left !== undefined, this.state.profile);
    job.wait = this.addWait(row, { job, due, left, paused, from });
  }

  addWait(row, fields) {
    const wait = { ...fields, row, to: Infinity, loop: this.state.loop };
    this.waits.get(row).push(wait);
    this.count(wait, 1);
    return wait;
  }

  count({ loop, row }, change) {
    this.queued.set(loop + row, (this.queued.get(loop + row) ?? 0) + change);
  }

  /** For a job or a function. */
  endWait({ wait }, to, ran) {
    if (wait?.to !== Infinity) return;
    Object.assign(wait, { to, ran });
    this.count(wait, -1);
  }

  /** Whether the loop had nothing to do until an event about `job`. */
  wasIdle(kind, job) {
    const { stack, calls } = this.state;
    // A script that runs the loop itself is still on the stack.
    if (stack.length && this.lastKind !== "finish") return false;
    if (kind === "run") return !CHECKPOINT.includes(job.queue);
    if (kind === "schedule" && FROM_OUTSIDE.includes(job.queue)) return job.does === "native";
    return !stack.length && !calls && this.script !== undefined && kind !== "schedule";
  }

  /** Puts the time that has passed before an event down to a wait, or to the job that ran. */
  passTime({ kind, time, loop = this.state.loop }, next) {
    const { stack, calls, elapsed: from } = this.state;
    const took = loop === this.state.loop ? time - this.state.time : 0;
    // What goes before the first event is the trace's own start.
    if (!(took > 0) || this.lastKind === "start" || this.state.isPastCut) return;
    const to = from + took;
    const isIdle = this.wasIdle(kind, next);
    const job = !isIdle && (stack.at(-1) ?? (calls && this.script));
    if (isIdle && took >= LEAST_WAIT) {
      const holds = [...this.inFlight].slice(-3).reverse();
      const more = { took, next, holds, holdCount: this.inFlight.size, stack: [], fn: undefined };
      const at = this.step({ kind: "wait" }, { ...more, phase: "poll", place: next?.origin }).index;
      this.spans.push({ from, to, at, isWait: true });
    } else if (job) {
      job.took = (job.took ?? 0) + took;
      if (this.spans.at(-1)?.job === job) this.spans.at(-1).to = to;
      else this.spans.push({ from, to, at: job.ranAt, job });
    }
    this.change({ elapsed: to });
  }

  get isInScript() {
    return this.state.stack[0]?.does === "script";
  }

  handOver(more) {
    this.change({ stack: [] });
    return this.step({ kind: "handOver" }, more);
  }

  read(event) {
    const { kind, time, turn, phase, profile, loop } = event;
    const subject = this.jobs.get(event.job ?? event.fn);
    // Until now the main script ran, at the time and in the phase of the step before.
    if (kind === "run" && this.isInScript) this.handOver();
    this.passTime(event, subject);
    for (const [key, value] of Object.entries({ time, turn, phase, profile, loop }))
      if (value !== undefined) this.change({ [key]: value });
    this[`on${kind[0].toUpperCase()}${kind.slice(1)}`](event, subject);
    if (!["job", "function", "source"].includes(kind)) this.lastKind = kind;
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
      fn: this.jobs.get(event.fn),
      owner: this.jobs.get(event.owner),
      groupOrigin: parsePlace(event.groupOrigin),
    });
  }

  onFunction(event) {
    this.onJob(event);
  }

  onSchedule(event, job) {
    job.parent ??= this.state.stack.at(-1);
    job.scheduledAt = this.step(event, { job }).index;
    job.since = this.state.elapsed;
    this.beginWait(job, event, job.scheduledAt);
    if (job.queue === "hold") this.inFlight.add(job);
    if (job.queue === "poll") this.replies.push(job);
    if (!job.fn) return;
    job.fn.isWoken = true;
    this.endWait(job.fn, job.scheduledAt);
  }

  onRun(event, job) {
    const queue = job.queueAfterPause ?? job.queue;
    const { stack, calls } = this.state;
    this.change({ stack: [...stack, job], calls: { fn: job.fn, isJob: true, outer: calls } });
    if (job.fn) job.fn.isWoken = false;
    if (job.queue === "agenda") job.follows = this.finished?.follows ?? this.finished;
    job.ranAt = this.step(event, { job, due: job.wait?.due, queue, before: this.finished }).index;
    this.endWait(job, job.ranAt, true);
  }

  onFinish(_, job) {
    this.finished = job;
    let { calls } = this.state;
    while (calls && !calls.isJob) calls = calls.outer;
    this.change({ stack: this.state.stack.slice(0, -1), calls: calls?.outer });
  }

  onDrop(event, job) {
    if (this.inFlight.delete(job)) {
      job.lasted = this.state.elapsed - job.since;
      this.endWait(job, this.steps.length);
      return;
    }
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

  enter(fn) {
    if (this.state.calls?.fn !== fn) this.change({ calls: { fn, outer: this.state.calls } });
  }

  /** Says whether the loop takes over from the main script with that. */
  exit(fn) {
    const { calls } = this.state;
    if (calls?.fn === fn)
      this.change({ calls: calls.isJob ? { ...calls, fn: undefined } : calls.outer });
    return this.isInScript && (fn.role === "main" || fn.role === "scenario");
  }

  onCall(event, fn) {
    this.enter(fn);
    fn.isScript = fn.role === "main" && !fn.lastLine && !this.state.calls.outer;
    if (fn.role === "scenario") this.replies = [];
    if (fn.role === "cleanup") this.step(event, { place: fn.callback });
  }

  /** A function whose resume is queued already waits in that queue. */
  onSuspend(event, fn) {
    const place = parsePlace(event.origin);
    fn.firstAwait ??= place; // names a script's handler that a library has called
    const wait = { fn, place, text: event.text, awaited: this.jobs.get(event.awaited) };
    const handsOver = this.exit(fn);
    fn.place = place;
    if (fn.isWoken) {
      if (handsOver) this.handOver({ fn, place });
      return;
    }
    if (handsOver) this.change({ stack: [] });
    const step = this.step(event, { fn, handsOver });
    step.wait = fn.wait = this.addWait("Waiting", { ...wait, from: step.index });
  }

  onLeave(_, fn) {
    if (this.exit(fn) && fn.isScript) this.handOver({ fn, hasEnded: true });
    this.endWait(fn, this.steps.length);
    this.endWait({ wait: fn.stopping }, this.steps.length);
  }

  onStop(event) {
    const more = { cause: this.failures.get(event.failure), stopped: [] };
    this.stop = this.step(event, { ...more, groupOrigin: parsePlace(event.groupOrigin) });
  }

  onStopped(_, fn) {
    if (fn.stop) return;
    fn.stop = this.stop;
    fn.stop.stopped.push(fn);
    this.endWait(fn, fn.stop.index);
    fn.stopping = this.addWait("Stopped", { fn, place: fn.place, from: fn.stop.index });
  }

  /** A shutdown stops the functions outside every scope too, and does not list them. */
  onUnwind(event, fn) {
    if (this.stop?.change === "shutdown") this.onStopped(event, fn);
    this.enter(fn);
    const { index } = this.step(event, { place: fn.place, goesOn: fn.unwindsAt !== undefined });
    fn.unwindsAt ??= index;
    this.endWait(fn, index);
  }

  /** An async function's promise is rejected just after the function has ended. */
  onFail(event, fn) {
    const more = { cause: this.failures.get(event.cause) };
    if (fn) more.fn = fn;
    this.failures.set(event.failure, this.step(event, more));
  }

  onMark({ origin, count, text }) {
    const { file, line } = parsePlace(origin) ?? {};
    const isThere = (job) => job.origin?.line === line && job.origin?.file === file;
    const job = this.replies.filter(isThere)[count - 1];
    if (!job) return;
    job.mark = job.mark ? `${job.mark}, ${text}` : text;
    this.marked.push({ job, text });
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
    for (const line of event.trace ? event.trace.split("\n") : []) {
      const marked = this.marked.findLast(({ text }) => line.includes(text))?.job;
      const place = this.placeOfFrame(line);
      this.printed.push({ kind: "error", at, text: `${line}\n`, place, marked });
    }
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
    this.change({ stack: [], calls: undefined, phase: undefined, isPastCut: true });
  }

  /** Of the jobs after the cut. */
  onLongest(event, job) {
    Object.assign(job, { took: event.took, ranAt: this.step(event, { job }).index });
    this.longestLate = job;
  }

  onEnd(event) {
    const error = this.errors.at(-1);
    this.change({ stack: [], calls: undefined, phase: undefined });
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
  const { main, steps, printed, errors, sources, waits, spans, marked, cut, end } = reader;
  for (const [number, piece] of printed.entries()) piece.number = number;
  const names = shortNames([...sources.keys()]);
  const jobs = [...spans.map((span) => span.job), reader.longestLate].filter(Boolean);
  const longestJob = jobs.reduce((a, b) => (a?.took >= b.took ? a : b), undefined);
  const { elapsed } = end;
  return {
    main,
    steps,
    printed,
    errors,
    sources,
    waits,
    spans,
    marked,
    cut,
    end,
    names,
    elapsed,
    longestJob,
  };
}

/** How many jobs or functions wait in a row at a step, and the first `most` of them. */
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
  return kind === "run" || kind === "longest" || isHandler
    ? placeOfJob(job)
    : (job.origin ?? job.callback);
}
