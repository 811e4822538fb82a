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
};
