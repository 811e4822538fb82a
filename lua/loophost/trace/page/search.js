// Finds a text in the output, the captions and the source; or the steps that point to a line.
import { placeOfStep } from "./model.js";
import { caption } from "./words.js";

const MOST_SOURCE_LINES = 10000;

/** By file and line, the numbers of the steps that point there. */
export function indexLines({ steps }) {
  const files = new Map();
  for (const step of steps) {
    const { file, line } = placeOfStep(step) ?? {};
    if (!files.has(file)) files.set(file, []);
    const lines = files.get(file);
    lines[line ?? 0] ??= [];
    lines[line ?? 0].push(step.index);
  }
  return (file, line) => files.get(file)?.[line] ?? [];
}

/** The output is searched as one text, since a line may have been written in many pieces. */
function stepsPrinting({ printed }, pattern) {
  const output = printed.map((piece) => piece.text).join("");
  const found = [];
  let piece = -1;
  let end = 0;
  for (const match of output.matchAll(new RegExp(pattern, "gi"))) {
    while (end < match.index + match[0].length) end += printed[++piece].text.length;
    found.push(printed[piece].at);
  }
  return found;
}

function stepsSaying(trace, pattern) {
  trace.captions ??= trace.steps.map((step) => caption(trace, step).replaceAll("`", ""));
  return trace.captions.flatMap((text, index) => (pattern.test(text) ? [index] : []));
}

function linesWith({ sources }, pattern) {
  const places = [];
  for (const [file, lines = []] of sources)
    for (let i = 0; i < lines.length && places.length < MOST_SOURCE_LINES; i++)
      if (pattern.test(lines[i])) places.push({ file, line: i + 1 });
  return places;
}

/**
 * Returns the matches: output first, then captions, then source. Each has the `index` of a step, a
 * `place` in the source, or both.
 */
export function search(trace, stepsAt, query) {
  const text = query.trim().replace(/^`|`$/g, "");
  if (!text) return [];
  const escaped = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  const pattern = new RegExp(escaped, "i");
  const printing = stepsPrinting(trace, pattern);
  const asMatches = (...lists) => [...new Set(lists.flat())].map((index) => ({ index }));

  const [, file, line] = /^(?:line |(.*):)(\d+)$/.exec(text) ?? [];
  const isFile = (path) => (file ? `/${path}`.endsWith(`/${file}`) : path === trace.main);
  const paths = line ? [...trace.sources.keys()].filter(isFile) : [];
  if (paths.length) return asMatches(...paths.map((path) => stepsAt(path, Number(line))), printing);

  const inSource = linesWith(trace, pattern).map((place) => ({
    index: stepsAt(place.file, place.line)[0],
    place,
  }));
  return [...asMatches(printing, stepsSaying(trace, pattern)), ...inSource];
}
