// What the page says of each job and step. Every sentence must hold under every profile.
import { placeOfJob } from "./model.js";

const NOUN_OF_QUEUE = {
  pending: "I/O result",
  poll: "outside event",
  close: "close callback",
  frame: "frame callback",
  hold: "I/O",
};

/** For each kind of job but a plain call: its noun, and what it does when it runs. */
const KINDS = {
  handler: ["handler", "runs."],
  finally: ["finally handler", "runs."],
  resume: ["resume after await", "runs: its function goes on."],
  main: ["resume after await", "runs: the main script goes on."],
  pass: ["promise step", "passes an outcome on to the next promise, and runs none of your code."],
  adopt: [
    "promise step",
    "starts to follow a promise that was returned, or given to resolve. That costs two extra microtasks, and this is the first.",
  ],
  follow: [
    "promise step",
    "takes the outcome of the promise that was returned. This is the second extra microtask; what waits runs after it.",
  ],
  combine: ["promise step", "tells a combinator of one outcome, and runs none of your code."],
  settle: [undefined, "runs, and settles its promise."],
  expire: ["time limit", "is reached."],
  check: ["rejection check", "looks whether a rejected promise has got a handler."],
  handled: ["late-handler notice", "tells that a reported rejection has got a handler after all."],
  review: ["scope check", "settles the promise of a scope whose stop is over."],
  handOver: [
    "hand-over",
    "gives a message, a permit, input or an outcome to what waits for it, now that no microtask is left.",
  ],
  stop: ["stop", "has its turn, now that no microtask is left."],
  cleanup: ["promise step", "notes that a deferred clean-up has ended."],
  spent: ["promise step", "finds that its promise has settled already."],
  own: [undefined, "does the loop's own work."],
  reply: ["mocked reply", "arrives."],
  dispatch: ["event", "is delivered."],
  listen: ["listener", "runs."],
  notify: ["observers' delivery", "runs."],
  native: [undefined, "runs, in C."],
};

export const milliseconds = (microseconds) => `${Number((microseconds / 1000).toFixed(1))} ms`;

export function placeName(trace, { file, line }) {
  return file === trace.main ? `line ${line}` : `${trace.names.get(file)}:${line}`;
}

const capital = (text) => text[0].toUpperCase() + text.slice(1);

const ROLES = { main: "main function", scenario: "scenario", body: "group's function" };

/** Whether the function's name says more than that of the job in which it runs. */
const isNamed = (fn) => Boolean(fn?.name) || fn?.role === "cleanup";

export function functionName(trace, fn) {
  if (fn.isScript) return "main script";
  if (fn.role === "cleanup")
    return fn.owner ? `clean-up of ${theFunction(trace, fn.owner)}` : "clean-up";
  const place = fn.callback ?? fn.origin ?? fn.firstAwait;
  return (
    fn.name ??
    ROLES[fn.role] ??
    (place ? `function at ${placeName(trace, place)}` : "library function")
  );
}

function theFunction(trace, fn) {
  const name = functionName(trace, fn);
  return name === fn.name ? `\`${name}\`` : `the ${name}`;
}

/** Whom a step is put down to: the function that runs, or else the job. */
function theActor(trace, job, fn) {
  if (fn && (!job || isNamed(fn) || (fn.stop && fn !== job.fn))) return theFunction(trace, fn);
  return job ? `the ${jobName(trace, job)}` : "code outside any job";
}

export function scopeName(trace, { name, isGroup, groupOrigin }) {
  if (groupOrigin) return `the group from ${placeName(trace, groupOrigin)}`;
  return name ? `the scope "${name}"` : isGroup ? "a group" : "a scope";
}

/** What a suspended function waits for: as the source has it, and what will settle that. */
export function awaitedName(trace, { text, awaited }) {
  if (!awaited) return text ?? "a promise";
  if (!awaited.queue) return text && !isNamed(awaited) ? text : theFunction(trace, awaited);
  const due = awaited.wait?.due;
  const what = text ?? `the ${jobName(trace, awaited)}`;
  if (due !== undefined) return `${what}, until ${milliseconds(due)}`;
  const isNews = awaited.queue === "hold" && !what.includes(awaited.name);
  return isNews ? `${what} (${awaited.name})` : what;
}

/** Completes "stopped by". */
export function stopReason(trace, { change, place }) {
  const at = place ? ` at ${placeName(trace, place)}` : "";
  const reasons = {
    failure: `the error${at}`,
    timeout: `the time-out${at}`,
    first: "a rival's win in Promise.first",
    shutdown: "the shutdown",
  };
  return reasons[change] ?? `the cancel${at}`;
}

/** The first few of `count` things, in words. */
function listOf(names, count) {
  const all = count > names.length ? [...names, `${count - names.length} more`] : names;
  return all.length > 1 ? `${all.slice(0, -1).join(", ")} and ${all.at(-1)}` : all[0];
}

function nounOf({ does, queue, origin, name }) {
  if (queue === "poll" && does === "native" && (origin || name)) return "I/O result";
  return KINDS[does]?.[0] ?? NOUN_OF_QUEUE[queue] ?? queue;
}

export function jobName(trace, job) {
  if (job.does === "script") return "main script";
  const named =
    job.name && job.name !== "I/O result" ? `${nounOf(job)} (${job.name})` : nounOf(job);
  const noun = isNamed(job.fn) ? `resume of ${theFunction(trace, job.fn)}` : named;
  const isHandler = job.does === "handler" || job.does === "finally";
  const isAt = job.does === "resume" || job.does === "main" || (job.callback && isHandler);
  const place = isAt ? placeOfJob(job) : (job.origin ?? job.callback);
  return place ? `${noun} ${isAt ? "at" : "from"} ${placeName(trace, place)}` : noun;
}

/** The text of a job in its row. */
export function waitLabel(trace, { job, due, left, paused }, step) {
  const isPlain = (job.does === "call" || job.does === "settle") && !paused;
  const isImmediate = job.queue === "immediate";
  if (job.does === "reply" && job.name) return `reply (${job.name})`;
  const place = job.does === "handler" ? placeOfJob(job) : (job.origin ?? job.callback);
  const hasNoun = !place || !isPlain || (isImmediate && step.profile === "browser");
  const own =
    job.fn?.name ?? (job.queue === "hold" || job.does === "native" ? job.name : undefined);
  const noun =
    own ?? (hasNoun && job.does !== "handler" && nounOf(job).replace("resume after ", ""));
  const words = [noun, place && placeName(trace, place)].filter(Boolean).join(", ") || nounOf(job);
  if (isImmediate) return words;
  if (left !== undefined) return `${words}, ${milliseconds(left)} left`;
  if (due === undefined) return words;
  return `${words} ${step.time - due >= 1000 ? "overdue since" : "at"} ${milliseconds(due)}`;
}

function whyTick({ before, profile, phase }) {
  if (before?.queue === "microtask") return "No microtask is left, so ticks have their turn again.";
  if (profile === "node10" && before?.queue !== "tick") {
    if (phase === "timers") return "Node 10 runs ticks only after all due timers of one delay.";
    if (phase === "check") return "Node 10 runs ticks only after the whole batch of immediates.";
  }
  return "Ticks go before microtasks, and before the loop goes on.";
}

function whyMicrotask(step) {
  if (step.job.does === "adopt" || step.job.does === "follow")
    return step.profile === "node10" ? "Node 10 also takes it for each await of a promise." : "";
  if (step.profile === "browser") return "Every microtask runs before the next task.";
  if (step.ticks) return "New ticks wait until no microtask is left.";
  return "Microtasks run after the ticks, and before the loop goes on.";
}

function whyTask(step) {
  const { job, time, due, profile } = step;
  const isPassing = step.ticks + step.microtasks > 0;
  const batch = profile === "node10" && isPassing;
  const more = batch ? " Node 10 keeps ticks and microtasks waiting until this batch is over." : "";
  if (job.queue === "immediate" && profile === "browser") return "It is a task with no delay.";
  if (job.queue === "immediate") return `Immediates run in the check phase.${more}`;
  if (!(time - due >= 1000)) return `Its time has come.${more}`;
  return `It was due at ${milliseconds(due)}, and is ${milliseconds(time - due)} late.${more}`;
}

function why(step) {
  switch (step.queue) {
    case "tick":
      return whyTick(step);
    case "microtask":
      return whyMicrotask(step);
    case "timeout":
    case "interval":
    case "immediate":
      return whyTask(step);
    case "pending":
      return "Its result was known when it was asked for.";
    case "frame":
      return "A frame has begun.";
    default:
      return "";
  }
}

/** A scenario's function is the main script of its own loop. */
function deed({ job, loop }) {
  if (job.does === "native" && job.name) return "is delivered.";
  return KINDS[job.does === "main" && loop ? "resume" : job.does]?.[1] ?? "runs.";
}

function scheduled({ job, due, left, paused, stack }) {
  if (job.queue === "hold") return "is in flight from now on.";
  if (paused || left !== undefined) {
    const rest = left === undefined ? "" : `, with ${milliseconds(left)} to go`;
    return `waits for its scope to go on${rest}.`;
  }
  if (job.queue === "timeout" || job.queue === "interval")
    return due === undefined ? "will never be due." : `is due at ${milliseconds(due)}.`;
  if (job.queue === "tick" && stack.at(-1)?.queue === "microtask")
    return "joins its queue. It must wait until every microtask has run.";
  return job.queue === "microtask" && job.does !== "call" && job.does !== "native"
    ? "joins the microtasks."
    : "joins its queue.";
}

function scopeChange(trace, step, who) {
  const { change, speed } = step;
  const scope = scopeName(trace, step);
  if (change === "pause") return `${who} pauses ${scope}. Its timers stop, and its work waits.`;
  if (change === "resume") return `${who} resumes ${scope}.`;
  return `${who} sets the speed of ${scope} to ${speed / 1e6}.`;
}

/** A long path would push the rest of a message out of sight. */
function splitMessage(message, place) {
  const [, file, line, rest] = /^([^\n]*?):(\d+): (.*)/s.exec(message) ?? [];
  const isPlace = Number(line) === place?.line && place?.file.endsWith(file.replace(/^\.{3}/, ""));
  return { isPlace, text: (isPlace ? rest : message).split("\nstack traceback:")[0].slice(0, 500) };
}

const quoted = ({ message, place }) =>
  message ? ` (${splitMessage(message, place).text.split("\n")[0]})` : "";

function stopping(trace, step) {
  const calls = new Map();
  for (const name of step.stopped.map((fn) => theFunction(trace, fn)))
    calls.set(name, (calls.get(name) ?? 0) + 1);
  const names = [...calls].map(([name, count]) => (count > 1 ? `${name} (${count} calls)` : name));
  const who = names.length ? ` That ends ${listOf(names.slice(0, 4), names.length)}.` : "";
  const what = step.change === "shutdown" ? "all that is left" : scopeName(trace, step);
  const message = step.change === "failure" ? quoted(step) : "";
  return `${capital(stopReason(trace, step))}${message} stops ${what}.${who}`;
}

function unwinding(trace, { fn, place, goesOn }) {
  const name = capital(theFunction(trace, fn));
  if (goesOn) return `${name} goes on unwinding.`;
  const at = place ? ` at ${placeName(trace, place)}` : "";
  const by = fn.stop ? ` by ${stopReason(trace, fn.stop)},` : "";
  return `${name} is stopped${at}${by} and unwinds.`;
}

function waiting(trace, { took, next, holds, holdCount }) {
  const until = next?.queue ? `, for the ${jobName(trace, next)}` : "";
  const names = holds.map(({ name, origin }) =>
    origin ? `${name} from ${placeName(trace, origin)}` : name,
  );
  const flight = holdCount ? ` In flight: ${listOf(names, holdCount)}.` : "";
  return `The loop waits ${milliseconds(took)}${until}.${flight}`;
}

function handingOver(trace, { fn, hasEnded }) {
  if (!fn) return "The main script runs the loop itself.";
  const what = hasEnded ? "has ended" : "awaits";
  return `${capital(theFunction(trace, fn))} ${what}. The loop takes over.`;
}

const ERRORS = {
  uncaught: "an uncaught error",
  rejection: "an unhandled rejection",
  contained: "an error that stops nothing",
  stalled: "an await that can never finish",
  watchdog: "a stop by the watchdog",
  interrupted: "an interrupt",
  syntax: "a syntax error",
  scenario: "a scenario's failure",
};

export function errorSummary(trace, { errorKind, failed, cause, message, place }) {
  const where = failed && errorKind !== "syntax" ? ` in ${theActor(trace, failed, cause?.fn)}` : "";
  const { isPlace, text } = splitMessage(message, place);
  return `${ERRORS[errorKind]}${where}: ${isPlace ? `${placeName(trace, place)}: ` : ""}${text}`;
}

function ending(trace, { isAbrupt, signal, status, error }) {
  if (isAbrupt) return "The trace breaks off here: its run was killed, or has not ended yet.";
  const how =
    signal === "SIGPIPE" ? "ended as its output lost its reader" : `was ended by ${signal}`;
  const over = status ? `is over, with exit status ${status}` : "is over";
  const sentence = `The run ${signal ? how : over}`;
  return error ? `${sentence}, after ${errorSummary(trace, error)}` : `${sentence}.`;
}

export function caption(trace, step) {
  const runner = theActor(trace, step.stack.at(-1), step.fn);
  const isInMain = step.place?.file === trace.main;
  const line = step.place && placeName(trace, step.place);
  const who = line ? (isInMain ? capital(line) : line) : capital(runner);
  const job = step.job && `The ${jobName(trace, step.job)}`;
  switch (step.kind) {
    case "start":
      return trace.main
        ? "The main script starts. Nothing else runs until it ends or awaits."
        : "The trace starts.";
    case "handOver":
      return handingOver(trace, step);
    case "wait":
      return waiting(trace, step);
    case "suspend": {
      const waits = `waits${line ? ` at ${line}` : ""} for ${awaitedName(trace, step.wait)}.`;
      const more = step.handsOver ? " The loop takes over." : "";
      return `${capital(theFunction(trace, step.fn))} ${waits}${more}`;
    }
    case "call":
      return `${capital(theFunction(trace, step.fn))} begins${line ? `, at ${line}` : ""}.`;
    case "stop":
      return stopping(trace, step);
    case "unwind":
      return unwinding(trace, step);
    case "schedule":
      return `${job} ${scheduled(step)}`;
    case "run":
      if (step.job.mark) return `${job} arrives. This is the race: ${step.job.mark}.`;
      return `${job} ${deed(step)} ${why(step)}`.trim();
    case "drop":
      return `${job} leaves its queue without running.`;
    case "park":
      return `${job} would run now, but its scope is paused.`;
    case "scope":
      return scopeChange(trace, step, who);
    case "fail":
      if (step.isGroup) return "The group's promise is rejected with that failure.";
      return step.cause
        ? `${capital(runner)} passes a failure on.`
        : `${capital(runner)} raises an error or rejects a promise${line ? `, at ${line}` : ""}${quoted(step)}.`;
    case "stdout":
      return `${who} prints.`;
    case "stderr":
      return `${who} writes to standard error.`;
    case "error":
      return capital(errorSummary(trace, step));
    case "cut":
      return "The trace was cut here. Of the rest of the run, it has only the errors and the longest job.";
    case "longest":
      return `${job} is the longest job after the cut.`;
    default:
      return ending(trace, step);
  }
}
