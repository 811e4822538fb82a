// What the page says of each job and step. Every sentence must hold under every profile.
import { placeOfJob, waitingIn } from "./model.js";

const NOUN_OF_QUEUE = {
  pending: "I/O result",
  poll: "outside event",
  close: "close callback",
  frame: "frame callback",
};

/** For each kind of job but a plain call: its noun, and what it does when it runs. */
const KINDS = {
  handler: ["handler", "runs."],
  finally: ["finally handler", "runs."],
  resume: ["resume after await", "runs: the async function goes on."],
  main: ["resume after await", "runs: the main script goes on."],
  pass: ["promise step", "passes an outcome on to the next promise, and runs none of your code."],
  adopt: ["promise step", "makes one promise follow another."],
  combine: ["promise step", "tells a combinator of one outcome, and runs none of your code."],
  settle: [undefined, "runs, and settles its promise."],
  expire: ["time limit", "is reached."],
  check: ["rejection check", "looks whether a rejected promise has got a handler."],
  handled: ["late-handler notice", "tells that a reported rejection has got a handler after all."],
  review: ["scope check", "looks whether a group, or the clean-up after a cancel, has ended."],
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

function nounOf({ does, queue, origin }) {
  if (queue === "poll" && does === "native" && origin) return "I/O result";
  return KINDS[does]?.[0] ?? NOUN_OF_QUEUE[queue] ?? queue;
}

export function jobName(trace, job) {
  if (job.does === "script") return "main script";
  const noun = job.name ? `${nounOf(job)} (${job.name})` : nounOf(job);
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
  const isNamed = !place || !isPlain || (isImmediate && step.profile === "browser");
  const noun = isNamed && job.does !== "handler" && nounOf(job).replace("resume after ", "");
  const words = [noun, place && placeName(trace, place)].filter(Boolean).join(", ") || nounOf(job);
  if (isImmediate) return words;
  if (left !== undefined) return `${words}, ${milliseconds(left)} left`;
  if (due === undefined) return words;
  return `${words} ${step.time - due >= 1000 ? "overdue since" : "at"} ${milliseconds(due)}`;
}

const countIn = (trace, row, step) => waitingIn(trace, row, step, 0).count;

function whyTick({ before, profile, phase }) {
  if (before?.queue === "microtask") return "No microtask is left, so ticks have their turn again.";
  if (profile === "node10" && before?.queue !== "tick") {
    if (phase === "timers") return "Node 10 runs ticks only after all due timers of one delay.";
    if (phase === "check") return "Node 10 runs ticks only after the whole batch of immediates.";
  }
  return "Ticks go before microtasks, and before the loop goes on.";
}

function whyMicrotask(trace, step) {
  if (step.profile === "browser") return "Every microtask runs before the next task.";
  if (countIn(trace, "Ticks", step)) return "New ticks wait until no microtask is left.";
  if (step.profile === "node10" && step.job.does === "adopt")
    return "Node 10 also takes this step for each await of a promise.";
  return "Microtasks run after the ticks, and before the loop goes on.";
}

function whyTask(trace, step) {
  const { job, time, due, profile } = step;
  const isPassing = countIn(trace, "Ticks", step) + countIn(trace, "Microtasks", step) > 0;
  const batch = profile === "node10" && isPassing;
  const more = batch ? " Node 10 keeps ticks and microtasks waiting until this batch is over." : "";
  if (job.queue === "immediate" && profile === "browser") return "It is a task with no delay.";
  if (job.queue === "immediate") return `Immediates run in the check phase.${more}`;
  if (!(time - due >= 1000)) return `Its time has come.${more}`;
  return `It was due at ${milliseconds(due)}, and is ${milliseconds(time - due)} late.${more}`;
}

function why(trace, step) {
  switch (step.queue) {
    case "tick":
      return whyTick(step);
    case "microtask":
      return whyMicrotask(trace, step);
    case "timeout":
    case "interval":
    case "immediate":
      return whyTask(trace, step);
    case "pending":
      return "Its result was known when it was asked for.";
    case "frame":
      return "A frame has begun.";
    default:
      return "";
  }
}

/** A scenario's function is the main script of its own loop. */
const deed = ({ job, loop }) =>
  KINDS[job.does === "main" && loop ? "resume" : job.does]?.[1] ?? "runs.";

function scheduled({ job, due, left, paused, stack }) {
  if (paused || left !== undefined) {
    const rest = left === undefined ? "" : `, with ${milliseconds(left)} to go`;
    return `waits for its scope to go on${rest}.`;
  }
  if (job.queue === "timeout" || job.queue === "interval")
    return due === undefined ? "will never be due." : `is due at ${milliseconds(due)}.`;
  if (job.queue === "tick" && stack.at(-1)?.queue === "microtask")
    return "joins its queue. It must wait until every microtask has run.";
  return job.queue === "microtask" && job.does !== "call"
    ? "joins the microtasks."
    : "joins its queue.";
}

function scopeChange({ change, name, isGroup, speed }, who) {
  const scope = name ? `the scope "${name}"` : isGroup ? "a group" : "a scope";
  if (change === "pause") return `${who} pauses ${scope}. Its timers stop, and its work waits.`;
  if (change === "resume") return `${who} resumes ${scope}.`;
  if (change === "speed") return `${who} sets the speed of ${scope} to ${speed / 1e6}.`;
  return isGroup ? "A group is cancelled, with all that it started." : `${who} cancels ${scope}.`;
}

const ERRORS = {
  uncaught: "an uncaught error",
  rejection: "an unhandled rejection",
  contained: "an error that stops nothing",
  stalled: "an await that can never finish",
  watchdog: "a stop by the watchdog",
  interrupted: "an interrupt",
};

const capital = (text) => text[0].toUpperCase() + text.slice(1);

export function errorSummary(trace, { errorKind, failed, message, place }) {
  const where = failed ? ` in the ${jobName(trace, failed)}` : "";
  // A long path would push the rest of the message out of sight.
  const [, file, line, rest] = /^([^\n]*?):(\d+): (.*)/s.exec(message) ?? [];
  const isPlace = Number(line) === place?.line && place?.file.endsWith(file.replace(/^\.{3}/, ""));
  const text = isPlace ? `${placeName(trace, place)}: ${rest}` : message;
  return `${ERRORS[errorKind]}${where}: ${text.split("\nstack traceback:")[0].slice(0, 500)}`;
}

function ending(trace, { isAbrupt, signal, error }) {
  if (isAbrupt) return "The trace breaks off here: its run was killed, or has not ended yet.";
  const how =
    signal === "SIGPIPE" ? "ended as its output lost its reader" : `was ended by ${signal}`;
  const sentence = `The run ${signal ? how : "is over"}`;
  return error ? `${sentence}, after ${errorSummary(trace, error)}` : `${sentence}.`;
}

export function caption(trace, step) {
  const running = step.stack.at(-1);
  const runner = running ? `the ${jobName(trace, running)}` : "code outside any job";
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
      return "The main script has ended, awaits, or runs the loop itself. The loop takes over.";
    case "schedule":
      return `${job} ${scheduled(step)}`;
    case "run":
      return `${job} ${deed(step)} ${why(trace, step)}`.trim();
    case "drop":
      return `${job} leaves its queue without running.`;
    case "park":
      return `${job} would run now, but its scope is paused.`;
    case "scope":
      return scopeChange(step, who);
    case "fail":
      return step.cause
        ? `${capital(runner)} passes a failure on.`
        : `${capital(runner)} raises an error or rejects a promise${line ? `, at ${line}` : ""}.`;
    case "stdout":
      return `${who} prints.`;
    case "stderr":
      return `${who} writes to standard error.`;
    case "error":
      return capital(errorSummary(trace, step));
    case "cut":
      return "The trace was cut here. Of the rest of the run, it has only the errors.";
    default:
      return ending(trace, step);
  }
}
