-- Random programs, each with the order that its JavaScript twin gave in the real runtime.
TestRecordedOrder = require("spec.support.expectations")("spec/ordering/recorded/*.lua")
