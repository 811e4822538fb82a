// Shows one step, and moves between steps.
import { placeOfJob, placeOfStep, ROWS, readTrace, waitingIn } from "./model.js";
import { make, Pane } from "./pane.js";
import { search, stepsAtLine } from "./search.js";
import { caption, jobName, milliseconds, placeName, waitLabel } from "./words.js";

const MOST_CHIPS = 30;
const byId = (id) => document.getElementById(id);
const trace = readTrace(byId("data").textContent);
const { steps, printed } = trace;

let step = steps[0];
let furthest = 0; // output that has been seen stays, faded, so that a click moves nothing away
let matches = [];

function button(className, text, onclick) {
  return Object.assign(make("button", className, text), { type: "button", onclick });
}

/** A link to a step; plain text if the cut took that step. */
function link(text, index, className = "link") {
  return index === undefined ? make("span", "", text) : button(className, text, () => leap(index));
}

/** A click that ends a selection is not for us. */
function onClick(element, action) {
  element.onclick = () => getSelection().isCollapsed && action();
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
  if (from?.file === file && line >= from.line && line <= to) row.classList.add("owner", job.queue);
  onClick(row, () => leapToNext(stepsAtLine(trace, (path) => path === file, line)));
  return row;
});

function showSource(place, isError) {
  const job = step.failed ?? step.stack.at(-1);
  const from = placeOfJob(job);
  const file = (place ?? from)?.file ?? marks.file ?? trace.main ?? [...trace.sources.keys()][0];
  marks = { file, place, job, from, to: job?.lastLine ?? from?.line, isError };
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
    if (piece.place) span.classList.add("place");
    onClick(span, () => {
      leap(piece.at);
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

function waitChip(wait) {
  const { job } = wait;
  const className = `job ${job.queue}${wait.from === step.index ? " now" : ""}`;
  const target = job.ranAt ?? job.droppedAt ?? job.scheduledAt;
  const chip = link(waitLabel(trace, wait, step), target, className);
  const place = placeOfJob(job);
  const code = trace.sources.get(place?.file)?.[place.line - 1] ?? "";
  chip.title = `${jobName(trace, job)}\n${code.trim().slice(0, 200)}`;
  return chip;
}

function runningRow() {
  const chips = (step.failed ? [step.failed] : step.stack).map((job) =>
    Object.assign(link(jobName(trace, job), job.ranAt), { className: `job running ${job.queue}` }),
  );
  const row = queueRow(step.failed ? "Failed" : "Running", chips);
  row.classList.toggle("failed", Boolean(step.failed));
  return row;
}

function showQueues() {
  const isBrowser = step.profile === "browser";
  const always = isBrowser
    ? ["Microtasks", "Tasks"]
    : ["Ticks", "Microtasks", "Timers", "Immediates"];
  const rows = ROWS.filter((row) => always.includes(row) || trace.waits.get(row).length).map(
    (row) => {
      const { count, first } = waitingIn(trace, row, step, MOST_CHIPS);
      const more = count > MOST_CHIPS ? [`and ${count - MOST_CHIPS} more`] : [];
      return queueRow(count > 2 ? `${row} (${count})` : row, [...first.map(waitChip), ...more]);
    },
  );
  byId("queues").replaceChildren(runningRow(), ...(step.isPastCut ? [] : rows));
  const fresh = byId("queues").querySelector(".job.now");
  if (fresh) fresh.closest(".row").scrollIntoView({ block: "nearest" });
  else byId("queues").scrollTop = 0;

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
  if (job && !step.job && !step.failed && step.kind !== "start")
    parts.push(["In the ", link(jobName(trace, job), job.ranAt)]);
  if (job && step.kind === "schedule") {
    if (job.parent) parts.push(["By the ", link(jobName(trace, job.parent), job.parent.ranAt)]);
    if (job.ranAt) parts.push([link(`Runs at step ${job.ranAt}`, job.ranAt)]);
    if (job.droppedAt) parts.push([link(`Dropped at step ${job.droppedAt}`, job.droppedAt)]);
  } else if (job?.parent || job?.scheduledAt) {
    const by = job.parent ? `by the ${jobName(trace, job.parent)}` : "outside any job";
    parts.push([link(`Scheduled ${by}`, job.scheduledAt)]);
  }
  if (job?.caller)
    parts.push(["Its function began in the ", link(jobName(trace, job.caller), job.caller.ranAt)]);
  if (job?.callback && job.origin && job.does === "call" && job.callback.line !== job.origin.line)
    parts.push([`Its function is at ${placeName(trace, job.callback)}`]);
  byId("trail").replaceChildren(...parts.flatMap((part, i) => (i ? [" \u00b7 ", ...part] : part)));
}

function showNotices() {
  const { errors, cut, end } = trace;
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
  if (cut) {
    const text = `This trace was cut after ${cut.limit}. A .json trace has no limit.`;
    notices.push(Object.assign(link(text, cut.index), { id: "cut" }));
  }
  byId("notices").replaceChildren(...notices);
}

// ---- Moving ----

function show(index) {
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
  const match = matches.indexOf(step.index) + 1;
  const total = match ? `${match} of ${matches.length}` : `${matches.length} found`;
  byId("matches").textContent = byId("search").value.trim() ? total : "";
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

function goToMatch(direction) {
  const next = matches.find((index) => index > step.index) ?? matches[0];
  const before = matches.findLast((index) => index < step.index) ?? matches.at(-1);
  go((direction > 0 ? next : before) ?? step.index);
}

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
    if (key === "Escape") return () => target.blur();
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
byId("search").oninput = () => {
  matches = search(trace, byId("search").value);
  go(matches[0] ?? step.index);
};
byId("find").onsubmit = (event) => {
  event.preventDefault();
  goToMatch(1);
};
byId("match-before").onclick = () => goToMatch(-1);
byId("slider").max = steps.length - 1;
byId("slider").oninput = () => go(Number(byId("slider").value));

function fit(index) {
  sourcePane.measure();
  outputPane.measure();
  show(index);
}

const stepOfAddress = () => Number.parseInt(location.hash.slice(1), 10);
document.title = `${trace.names.get(trace.main) ?? "Scripts"} (${steps[0].profile})`;
byId("title").textContent = document.title;
showNotices();
fit(stepOfAddress());
addEventListener("resize", () => fit(step.index));
addEventListener("hashchange", () => show(stepOfAddress()));
