// Finds the steps that printed a text, or that point to a line.
import { placeOfStep } from "./model.js";

export function stepsAtLine(trace, isFile, line) {
  const isThere = (place) => place?.line === line && isFile(place.file);
  return trace.steps.filter((step) => isThere(placeOfStep(step))).map((step) => step.index);
}

/** The output is searched as one text, since a line may have been written in many pieces. */
function stepsPrinting({ printed }, query) {
  const pattern = new RegExp(
    query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"),
    "gi",
  );
  const output = printed.map((piece) => piece.text).join("");
  const found = [];
  let piece = -1;
  let end = 0;
  for (const match of output.matchAll(pattern)) {
    while (end < match.index + match[0].length) end += printed[++piece].text.length;
    found.push(printed[piece].at);
  }
  return found;
}

/** Returns the numbers of the steps, in order. */
export function search(trace, query) {
  if (!query.trim()) return [];
  const [, file, line] = /^(?:line |(.*):)(\d+)$/.exec(query.trim()) ?? [];
  const isFile = (path) => (file ? `/${path}`.endsWith(`/${file}`) : path === trace.main);
  const atLine = line ? stepsAtLine(trace, isFile, Number(line)) : [];
  return [...new Set([...stepsPrinting(trace, query.trim()), ...atLine])].sort((a, b) => a - b);
}
