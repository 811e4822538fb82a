// Shows one step, and moves between steps.
import { placeOfJob, placeOfStep, ROWS, readTrace, WAIT_ROWS, waitingIn } from "./model.js";
import { keepFocus, make, makeLink, Pane } from "./pane.js";
import { indexLines, search } from "./search.js";
import { Strip } from "./strip.js";
import {
  awaitedName,
  caption,
  functionName,
  jobName,
  milliseconds,
  placeName,
  scopeName,
  stopReason,
  waitLabel,
} from "./words.js";

const MOST_CHIPS = 30;
const LEAST_TOLD = 50; // microseconds; less would be shown as 0 ms
const byId = (id) => document.getElementById(id);
const trace = readTrace(byId("data").textContent);
const { steps, printed } = trace;
const stepsAt = indexLines(trace);
const strip = new Strip(byId("strip"), trace, leap);

let step = steps[0];
let furthest = 0; // output that has been seen stays, faded, so that a click moves nothing away
let hasWaitPanel = false; // a small window has those rows under the queues
let matches = [];
let matchNumber = 0; // of the one that was shown last
let beforeSearch; // the step and `furthest` to which a search returns, until Enter accepts it

function button(className, text, onclick) {
  return Object.assign(make("button", className, text), { type: "button", onclick });
}

/** A link to a step; plain text if the cut took that step. */
function link(text, index, className = "link") {
  if (index === undefined) return make("span", "", text);
  const element = button(className, text, () => leap(index));
  element.dataset.key = `step ${index}`;
  return element;
}

// ---- Source ----

const sourceLines = new Map();
let marks = {};

const sourcePane = new Pane(byId("source"), 9, ([{ piece, text }], startsLine) => {
  const { file, line } = piece;
  const { place, job, from, to, isError } = marks;
  const row = make("div", "code", text);
  if (startsLine) row.dataset.line = line;
  if (place?.line === line) row.classList.add(isError ? "failed" : "now");
  if (from?.file === file && line >= from.line && line <= to)
    row.classList.add("owner", job?.queue ?? "script");
  const indexes = stepsAt(file, line);
  if (indexes.length) makeLink(row, `line ${line}`, () => leapToNext(indexes));
  if (indexes.length && !startsLine) row.tabIndex = -1;
  return row;
});

function showSource(place, isError) {
  const job = step.failed ?? step.stack.at(-1);
  const fn = step.failed ? step.cause?.fn : step.fn;
  const running = fn?.lastLine ? fn : job;
  const from = placeOfJob(running);
  const file = (place ?? from)?.file ?? marks.file ?? trace.main ?? [...trace.sources.keys()][0];
  marks = { file, place, job, from, to: running?.lastLine ?? from?.line, isError };
  if (!sourceLines.has(file)) {
    const lines = trace.sources.get(file) ?? ["(no source could be read)"];
    const pieces = lines.map((text, i) => ({ text: `${text}\n`, file, line: i + 1 }));
    sourceLines.set(file, pieces);
  }
  const pieces = sourceLines.get(file);
  byId("file").replaceChildren(make("bdi", "", file ?? "Source"));
  byId("file").title = file ?? "";
  const line = (place ?? from)?.line;
  sourcePane.show(pieces, { first: line ? pieces[line - 1] : step.index > 0 && {} });
}

// ---- Output ----

const outputPane = new Pane(byId("output"), 1, (parts) => {
  const row = make("div", "printed");
  for (const { piece, text } of parts.filter((part) => part.piece.at <= furthest)) {
    const span = row.appendChild(make("span", `piece ${piece.kind}`, text));
    if (piece.at >= step.index) span.classList.add(piece.at > step.index ? "later" : "now");
    if (piece.place || piece.marked) span.classList.add("place");
    makeLink(span, `printed ${piece.number}`, () => {
      leap(piece.marked ? stepOfJob(piece.marked) : piece.at);
      if (piece.place) showSource(piece.place, true);
    });
  }
  return row;
});

function showOutput() {
  const countAt = (index) => steps[index + 1]?.printedBefore ?? printed.length;
  const last = printed[countAt(step.index) - 1];
  const first = last && printed[steps[last.at].printedBefore];
  outputPane.show(printed, { end: printed[countAt(furthest)], first, last });
}

// ---- Queues ----

function queueRow(title, chips) {
  const row = make("div", "row");
  row.append(make("b", "", title), make("div"));
  row.lastChild.append(...chips);
  return row;
}

function stepOfJob(job) {
  return job.ranAt ?? job.droppedAt ?? job.scheduledAt;
}

function waitChip(wait) {
  const { job } = wait;
  const className = `job ${job.queue}${wait.from === step.index ? " now" : ""}`;
  const chip = link(waitLabel(trace, wait, step), stepOfJob(job), className);
  chip.classList.toggle("marked", Boolean(job.mark));
  const place = placeOfJob(job);
  const code = trace.sources.get(place?.file)?.[place.line - 1] ?? "";
  chip.title = `${jobName(trace, job)}\n${code.trim().slice(0, 200)}`;
  return chip;
}

/** A function's name leads to the step at which it goes on, or else to that at which it began to wait. */
function functionLine(wait) {
  const { fn, place, from, to } = wait;
  const isStopped = wait.row === "Stopped";
  const target = isStopped ? (fn.unwindsAt ?? from) : to < steps.length ? to : from;
  const className = `job fn${isStopped ? " failed" : ""}${from === step.index ? " now" : ""}`;
  const details = [
    place && placeName(trace, place),
    isStopped ? `by ${stopReason(trace, fn.stop)}` : `for ${awaitedName(trace, wait)}`,
    fn.isScoped && `in ${scopeName(trace, { ...fn, name: fn.scopeName })}`,
  ];
  const line = make("p");
  line.append(link(functionName(trace, fn), target, className), " ");
  line.append(make("span", "", details.filter(Boolean).join(" \u00b7 ")));
  return line;
}

function runningRow() {
  const chips = (step.failed ? [step.failed] : step.stack).map((job) =>
    Object.assign(link(jobName(trace, job), job.ranAt), { className: `job running ${job.queue}` }),
  );
  const fn = step.failed ? step.cause?.fn : step.kind !== "suspend" && step.fn;
  const job = step.failed ?? step.stack.at(-1);
  if (fn && fn !== job?.fn && !fn.isScript && step.kind !== "handOver")
    chips.push(make("span", "fn", functionName(trace, fn)));
  const row = queueRow(step.failed ? "Failed" : "Running", chips);
  row.classList.toggle("failed", Boolean(step.failed));
  return row;
}

function rowOfWaits(title) {
  const { count, first } = waitingIn(trace, title, step, MOST_CHIPS);
  const items = first.map((wait) => (wait.fn ? functionLine(wait) : waitChip(wait)));
  if (count > MOST_CHIPS) items.push(`and ${count - MOST_CHIPS} more`);
  const row = queueRow(count > 2 ? `${title} (${count})` : title, items);
  row.classList.toggle("functions", Boolean(first[0]?.fn));
  return row;
}

function showQueues() {
  const isBrowser = step.profile === "browser";
  const always = isBrowser
    ? ["Microtasks", "Tasks"]
    : ["Ticks", "Microtasks", "Timers", "Immediates"];
  const rowsOf = (titles) =>
    titles
      .filter(
        (title) => !step.isPastCut && (always.includes(title) || trace.waits.get(title).length),
      )
      .map(rowOfWaits);
  byId("queues").replaceChildren(runningRow(), ...rowsOf(ROWS));
  byId("waits").replaceChildren();
  const waitRows = rowsOf(WAIT_ROWS).filter((row) => row.lastChild.hasChildNodes());
  byId(hasWaitPanel ? "waits" : "queues").append(...waitRows);
  if (!waitRows.length) byId("waits").append(queueRow("Waiting", []));
  for (const list of [byId("queues"), byId("waits")]) {
    const fresh = list.querySelector(".job.now");
    if (fresh) fresh.closest("p, .row").scrollIntoView({ block: "nearest" });
    else list.scrollTop = 0;
  }

  const phases = isBrowser
    ? ["main", "task", "frame"]
    : ["main", "timers", "pending", "poll", "check", "close", "frame"];
  const phase = step.phase && (phases.includes(step.phase) ? step.phase : "task");
  const other = step.profile === steps[0].profile ? [] : [step.profile];
  const clock = [
    ...(step.loop ? ["scenario"] : []),
    ...other,
    `turn ${step.turn}`,
    milliseconds(step.time),
  ];
  byId("phases").replaceChildren(
    ...phases.map((each) => make("span", each === phase ? "now" : "", each)),
    make("div", "clock", step.isPastCut && step.kind === "end" ? "" : clock.join(" \u00b7 ")),
  );
}

// ---- Who did this ----

function showTrail() {
  const job = step.failed ?? step.job ?? step.stack.at(-1);
  const parts = [];
  if (step.cause) parts.push([link("Where it failed", step.cause.index)]);
  if (step.fn?.stop?.index < step.index) parts.push([link("The stop", step.fn.stop.index)]);
  if (step.wait?.to < steps.length)
    parts.push([link(`Goes on at step ${step.wait.to}`, step.wait.to)]);
  if (step.next?.queue) parts.push([link("What ended the wait", stepOfJob(step.next))]);
  if (job && !step.job && !step.failed && step.kind !== "start")
    parts.push(["In the ", link(jobName(trace, job), job.ranAt)]);
  if (job?.took >= LEAST_TOLD && step.kind !== "schedule")
    parts.push([`The job takes ${milliseconds(job.took)}`]);
  if (job?.lasted >= LEAST_TOLD) parts.push([`In flight for ${milliseconds(job.lasted)}`]);
  if (job && step.kind === "schedule") {
    if (job.parent) parts.push(["By the ", link(jobName(trace, job.parent), job.parent.ranAt)]);
    if (job.ranAt) parts.push([link(`Runs at step ${job.ranAt}`, job.ranAt)]);
    if (job.droppedAt) parts.push([link(`Dropped at step ${job.droppedAt}`, job.droppedAt)]);
  } else if (job?.parent || job?.scheduledAt) {
    const by = job.parent ? `by the ${jobName(trace, job.parent)}` : "outside any job";
    parts.push([link(`Scheduled ${by}`, job.scheduledAt)]);
  }
  // The loop hands a value over itself, so the job that sent it is the one before.
  const before = job?.follows ?? job?.parent?.follows;
  if (before) parts.push(["After the ", link(jobName(trace, before), before.ranAt)]);
  const caller = job?.fn?.caller;
  if (caller)
    parts.push(["Its function began in the ", link(jobName(trace, caller), caller.ranAt)]);
  if (job?.callback && job.origin && job.does === "call" && job.callback.line !== job.origin.line)
    parts.push([`Its function is at ${placeName(trace, job.callback)}`]);
  byId("trail").replaceChildren(...parts.flatMap((part, i) => (i ? [" \u00b7 ", ...part] : part)));
}

function showNotices() {
  const { errors, marked, cut, end } = trace;
  const count = errors.length + (end.unshownErrors ?? 0);
  const notices = [];
  if (count) {
    const text = `${count > 1 ? `${count} errors, the first` : "Error"}: ${errors[0].message.slice(0, 200)}`;
    const indexes = errors.map((error) => error.index);
    notices.push(
      Object.assign(
        button("link", text, () => leapToNext(indexes)),
        { id: "errors" },
      ),
    );
  }
  if (marked.length) {
    const indexes = marked.map(({ job }) => stepOfJob(job)).sort((a, b) => a - b);
    const race = button("link", `The race: ${marked[0].text}`, () => leapToNext(indexes));
    notices.push(Object.assign(race, { id: "race" }));
  }
  if (end.status && !count) notices.push(link(`Exit status ${end.status}`, end.index));
  if (cut) {
    const text = `This trace was cut after ${cut.limit}. A .json trace has no limit.`;
    notices.push(Object.assign(link(text, cut.index), { id: "cut" }));
  }
  byId("notices").replaceChildren(...notices);
}

// ---- Moving ----

function show(index) {
  keepFocus(() => draw(index));
}

function draw(index) {
  step = steps[Math.max(0, Math.min(steps.length - 1, index || 0))];
  furthest = Math.max(furthest, step.index);
  const isError = step.kind === "error" || Boolean(step.error);
  byId("slider").value = step.index;
  byId("count").textContent = `step ${step.index} of ${steps.length - 1}`;
  for (const id of ["first", "job-before", "back"]) byId(id).disabled = step === steps[0];
  for (const id of ["next", "job", "last"]) byId(id).disabled = step === steps.at(-1);
  byId("caption").textContent = caption(trace, step);
  byId("story").className = isError
    ? "failed"
    : ((step.job ?? step.stack.at(-1))?.queue ?? "script");
  showMatchCount(false);
  strip.point(step);
  showTrail();
  showQueues();
  showSource(placeOfStep(step), isError || step.kind === "fail");
  showOutput();
}

// Browsers refuse more than about a hundred changes of the address in half a minute.
let recentChanges = 0;
let lateChange;
function setAddress(method) {
  clearTimeout(lateChange);
  const change = () => history[method](null, "", `#${step.index}`);
  if (recentChanges >= 50) {
    lateChange = setTimeout(change, 300);
    return;
  }
  change();
  recentChanges++;
  setTimeout(() => recentChanges--, 30000);
}

function go(index) {
  show(index);
  setAddress("replaceState");
}

/** As go, but the browser's Back returns from it. */
function leap(index) {
  if (index === step.index) return;
  show(index);
  setAddress("pushState");
}

function leapToNext(indexes) {
  if (indexes.length) leap(indexes.find((index) => index > step.index) ?? indexes[0]);
}

function goToJob(direction) {
  let index = step.index + direction;
  while (steps[index] && steps[index].kind !== "run") index += direction;
  go(index);
}

// ---- Searching ----

function showMatchCount(isAtMatch) {
  const text = isAtMatch ? `${matchNumber + 1} of ${matches.length}` : `${matches.length} found`;
  byId("matches").textContent = byId("search").value.trim() ? text : "";
}

function showMatch(number) {
  matchNumber = (number + matches.length) % matches.length;
  const { index = step.index, place } = matches[matchNumber];
  go(index);
  if (place) showSource(place, false);
  showMatchCount(true);
}

function goToMatch(direction) {
  beforeSearch = undefined;
  if (matches.length) showMatch(matchNumber + direction);
}

function undoSearch() {
  if (!beforeSearch) return;
  furthest = beforeSearch.furthest;
  go(beforeSearch.index);
}

/** The page follows the typing, always from where the search began. */
function searchAgain() {
  beforeSearch ??= { index: step.index, furthest };
  matches = search(trace, stepsAt, byId("search").value);
  undoSearch();
  if (matches.length) showMatch(0);
}

function leaveSearch() {
  undoSearch();
  byId("story").focus();
}

// ---- Keys and buttons ----

const MOVES = [
  ["first", "Home", () => go(0)],
  ["job-before", "ArrowUp", () => goToJob(-1)],
  ["back", "ArrowLeft", () => go(step.index - 1)],
  ["next", "ArrowRight", () => go(step.index + 1)],
  ["job", "ArrowDown", () => goToJob(1)],
  ["last", "End", () => go(Infinity)],
];
for (const [id, , move] of MOVES) byId(id).onclick = move;

function actionOfKey({ key, target, altKey, ctrlKey, metaKey, shiftKey }) {
  // The browser's own search would see only the rows in sight.
  if (key === "f" && (ctrlKey || metaKey)) return () => byId("search").select();
  if (altKey || ctrlKey || metaKey) return undefined;
  if (target === byId("search")) {
    if (key === "Escape") return leaveSearch;
    return key === "Enter" && shiftKey ? () => goToMatch(-1) : undefined;
  }
  return key === "/" ? () => byId("search").select() : MOVES.find((move) => move[1] === key)?.[2];
}

addEventListener("keydown", (event) => {
  const action = actionOfKey(event);
  if (!action) return;
  event.preventDefault();
  action();
});
byId("search").oninput = searchAgain;
byId("search").onblur = () => {
  beforeSearch = undefined;
};
byId("find").onsubmit = (event) => {
  event.preventDefault();
  goToMatch(1);
};
byId("match-before").onclick = () => goToMatch(-1);
byId("slider").max = steps.length - 1;
byId("slider").oninput = () => go(Number(byId("slider").value));

function fit(index) {
  hasWaitPanel = byId("wait-panel").offsetParent !== null;
  sourcePane.measure();
  outputPane.measure();
  strip.draw();
  show(index);
}

const stepOfAddress = () => Number.parseInt(location.hash.slice(1), 10);
byId("title").textContent = trace.names.get(trace.main) ?? "Scripts";
byId("profile").textContent = `(${steps[0].profile})`;
document.title = document.querySelector("h1").textContent;
const hasWaits = WAIT_ROWS.some((row) => trace.waits.get(row).length);
document.querySelector("main").classList.toggle("has-waits", hasWaits);
showNotices();
// A script that did not compile has nothing else to show.
fit(stepOfAddress() || (trace.errors[0]?.errorKind === "syntax" ? trace.errors[0].index : 0));
addEventListener("resize", () => fit(step.index));
addEventListener("hashchange", () => show(stepOfAddress()));
