TestExamples = require("spec.support.expectations")("scripts/examples/*.lua")
