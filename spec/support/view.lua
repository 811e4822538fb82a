local shell = require("spec.support.shell")

--- Runs `loophost OPTIONS s.lua` in a new folder, with both streams as one.
return function(options, source, env)
  local folder = shell.tempdir()
  shell.write(folder .. "/s.lua", source or "")
  local line = ("%s %s s.lua 2>&1"):format(shell.quote(shell.command), options)
  local out, _, status = shell.exec(line, { cwd = folder, env = env })
  return out, status, folder
end
