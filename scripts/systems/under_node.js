// Emscripten puts this before each program that the tests run under Node. It gives the program the
// environment, and lets it use a FIFO, in which Emscripten would try to seek.
Module.preRun = () => {
  Object.assign(ENV, process.env);
  const open = FS.open;
  FS.open = (...what) => {
    const stream = open(...what);
    if (require("node:fs").fstatSync(stream.nfd).isFIFO()) stream.seekable = false;
    return stream;
  };
  // Emscripten takes standard error for a terminal, so a trace would get colours.
  const createStandardStreams = FS.createStandardStreams;
  FS.createStandardStreams = (...what) => {
    createStandardStreams(...what);
    FS.getStream(2).tty = require("node:tty").isatty(2);
  };
};
